.PHONY: random-arrays
random-arrays: configure ## Take 5,000 random arrays through lossy snapshots, and check every element
	@$(BUILD_TARGETS) lossy_test
	@TEST_ARRAYS=5000 $(BUILD)/tests/lossy_test --gtest_filter='*RandomArrays*'
