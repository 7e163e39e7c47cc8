.PHONY: test-spares step-kills
test-spares: build ## A supervised MPI job on test hosts loses two of them, and ends on spares
	for form in launcher script; do for level in partner parity; do \
	  tests/steps/lose_host.sh $(BUILD) "$$(command -v mpirun)" $$form $$level 3 2 || exit; \
	done; done
	tests/steps/lose_host.sh $(BUILD) "$$(command -v mpirun)" hung partner 2 1

step-kills: build ## A supervised script with mpirun steps that is killed at 30 random moments
	TEST_KILLS=30 $(BUILD)/tests/steps_test --gtest_filter='Steps.RandomKills*'
