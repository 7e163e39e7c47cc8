kills: build ## A supervised job that is killed at 50 random moments
	TEST_KILLS=50 $(BUILD)/tests/jobs_test --gtest_filter='Supervise.RandomKills*'

test-slurm: build ## The batch scripts on a single-node Slurm of its own; needs root and Slurm's packages
	tests/jobs/slurm.sh $(BUILD)

.PHONY: sample-job
sample-job: product ## samples/job, with torchrun and a CUDA step, killed at 30 moments; installs PyTorch in .deps
	@$(BUILD_TARGETS) monte_carlo_program
	@scripts/install-deps.sh torch
	@.deps/torch/bin/python samples/job/kill_and_compare.py $(BUILD)
