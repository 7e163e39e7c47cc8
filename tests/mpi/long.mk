mpi-long: open-mpi build ## The MPI tests under Open MPI 4.1 and 5, with and without UCX
	scripts/install-deps.sh open-mpi-5
	for setting in '' TEST_MPI_UCX=1; do for prefix in '' TEST_MPI_PREFIX=$(CURDIR)/.deps/open-mpi; do \
	  env TEST_RESTARTS=20 $$setting $$prefix $(BUILD)/tests/mpi_test || exit; \
	  env TEST_CHECKPOINTS=50 $$setting $$prefix $(BUILD)/tests/mpi_paths_test || exit; \
	done; done
