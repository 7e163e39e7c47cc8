.PHONY: suspend-cycles
suspend-cycles: build ## 1,000 suspends and resumes at random points, on each data path; TEST_SEED=N picks others
	TEST_CYCLES=1000 $(BUILD)/tests/suspend_test --gtest_filter='*CyclesAtRandomPoints*'

.PHONY: test-criu
test-criu: build ## CRIU dumps and restores a job that is suspended mid-kernel; needs root, and TEST_CRIU=PATH (4.1 or later)
	tests/suspend/criu.sh $(BUILD)
