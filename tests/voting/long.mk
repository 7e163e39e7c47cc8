.PHONY: flips
flips: product ## Under --vote on softgpu: 100 runs with a seeded bit flip, and 100 without
	@$(BUILD_TARGETS) voting_test
	TEST_FLIPS=100 $(BUILD)/tests/voting_test --gtest_filter='Flips.*'
