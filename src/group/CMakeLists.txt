# Groups vote while threads are stopped, so all these libraries are checked.
hkc_stopped_library(hkc_group)
hkc_stopped_library(hkc_mpi_group DIRS mpi USES hkc_group hkc_ranks_link hkc_host)
hkc_stopped_library(hkc_script_group DIRS steps USES hkc_group hkc_host)
