# Groups vote while threads are stopped, so both libraries are checked.
hkc_stopped_library(hkc_group)
hkc_stopped_library(hkc_mpi_group DIRS mpi USES hkc_group hkc_ranks_link hkc_host)
