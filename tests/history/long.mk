random-changes: build ## 10,000 runs of random changes to files, with checkpoints, kills and restarts
	TEST_TRIALS=10000 $(BUILD)/tests/random_changes_test
