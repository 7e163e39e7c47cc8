.PHONY: test-real-files
PYTHON ?= python3
test-real-files: product ## SQLite, h5py, netCDF4, sort, gfortran and PyTorch, each killed 20 times; PYTHON must have them
	@$(PYTHON) tests/real_files/kill_and_compare.py $(BUILD)
