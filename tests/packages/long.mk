.PHONY: test-packages
test-packages: package configure ## Install the wheel, the archive and a git URL as an ordinary user, and restart jobs with each
	@$(BUILD_TARGETS) monte_carlo_program
	@scripts/install-deps.sh torch
	@tests/packages/install_and_restart.sh $(BUILD) .deps/torch/bin/python $(WAYS)
