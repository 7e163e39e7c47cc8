.PHONY: scenarios-long
scenarios-long: build ## Every scenario at 1,000 points; TEST_SEED=N picks others
	TEST_POINTS=1000 $(BUILD)/tests/scenario_test

.PHONY: scenarios-both-paths
scenarios-both-paths: build ## Every point of every scenario on each data path; TEST_POINTS=N resizes the sweeps
	TEST_DATA_PATH=driver $(BUILD)/tests/scenario_test
	TEST_DATA_PATH=direct $(BUILD)/tests/scenario_test
