.PHONY: test-python
test-python: configure ## Freeze kernels of numba and Triton in flight, and restart them; installs those in .deps
	@$(BUILD_TARGETS) launch_test
	@test -x .deps/python/bin/python -m pip || python3 -m venv .deps/python
	@.deps/python/bin/python -m pip install --quiet --requirement samples/requirements.txt
	@scripts/install-deps.sh triton
	TEST_PYTHON=$(CURDIR)/.deps/python/bin/python PYTHONPATH=$(CURDIR)/.deps/triton \
	  $(BUILD)/tests/launch_test --gtest_filter='Python*'
