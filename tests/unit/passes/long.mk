.PHONY: expected-ptx freeze-random freeze-corpus
expected-ptx: configure ## Write the expected files of the passes' tests afresh; read the changes before you keep them
	@$(BUILD_TARGETS) passes_test
	TEST_WRITE_EXPECTED=1 $(BUILD)/tests/passes_test --gtest_filter='PassCases.*'
freeze-random: build ## Freeze and resume 10,000 random kernels, 5,000 that wait, and 7,500 with atomics, clocks or grid barriers
	TEST_KERNELS=10000 $(BUILD)/tests/passes_test --gtest_filter='RandomKernels.Give*'
freeze-corpus: build ## Rewrite every kernel of the toolkit's libraries, and assemble 500 of them
	@scripts/install-deps.sh test
	TEST_CORPUS=all TEST_SAMPLE=500 $(BUILD)/tests/passes_test --gtest_filter='Corpus.*'
