.PHONY: test-languages
test-languages: product ## Programs in eight languages, each through 20 checkpoints and 5 restarts; LANGUAGES="go r" picks some
	@scripts/install-deps.sh languages
	@$(BUILD_TARGETS) process_machine
	@python3 tests/languages/checkpoint_and_compare.py $(BUILD) $(LANGUAGES)
