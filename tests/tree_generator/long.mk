random-trees: build ## 5,000 random jobs of several processes, with checkpoints, kills and restarts; half without namespaces
	TEST_TRIALS=2500 $(BUILD)/tests/random_trees_test
	TEST_TRIALS=2500 TEST_SEED=2501 TEST_NO_NAMESPACES=1 $(BUILD)/tests/random_trees_test
