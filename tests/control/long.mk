soak: build ## 1,000 checkpoints of one process, and 100 restart generations
	TEST_SOAK=1 $(BUILD)/tests/control_test --gtest_filter='Soak.*'
.PHONY: shortages
shortages: build ## Fail every driver call in turn, and try every step of the limits on memory and descriptors
	TEST_EVERY_STEP=1 $(BUILD)/tests/control_test --gtest_filter='Shortages.*'
.PHONY: exits
exits: build ## 1,000 exits by checkpoint, with one malloc arena and no tcache
	TEST_EXITS=1000 $(BUILD)/tests/control_test --gtest_filter='Exits.Never*'
