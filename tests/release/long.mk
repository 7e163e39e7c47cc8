test-release: open-mpi configure ## Restart what the first release of hkc saved; needs git history
	JOBS=$(JOBS) tests/release/build-release.sh $(BUILD)
	$(BUILD_TARGETS) release_test
	$(BUILD)/tests/release_test
