.PHONY: queue-model
queue-model: configure ## The queue's rules against a model of the driver, in 30,000 random orders
	@$(BUILD_TARGETS) queue_test
	@TEST_QUEUE_RUNS=30000 $(BUILD)/tests/queue_test --gtest_filter='QueueModel.*'
