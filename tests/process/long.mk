RUNSC ?= runsc
# `runsc do` puts an overlay over the host's files, so nothing that the tests write is kept.
IN_GVISOR = $(RUNSC) --network=none do

.PHONY: test-gvisor
test-gvisor: build ## Checkpoint and restart inside gVisor; needs root, and RUNSC=PATH if runsc is not on PATH
	$(IN_GVISOR) $(BUILD)/tests/suspend_test --gtest_filter='-*HostMemory*'
	$(IN_GVISOR) $(BUILD)/tests/scenario_test --gtest_filter='*Sample*'
