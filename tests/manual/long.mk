.PHONY: test-manual
test-manual: open-mpi product ## The commands of the README and the guide, with PyTorch's; installs PyTorch in .deps
	@$(BUILD_TARGETS) monte_carlo_program
	@scripts/install-deps.sh torch
	@TEST_PYTHON=$(CURDIR)/.deps/torch/bin/python TEST_AVAILABLE='torch checkout' DEMO_DEVICE=softgpu \
	  ctest --test-dir $(BUILD) --tests-regex '^Manual\.' --no-tests=error --output-on-failure
