# What libhkc.so and the commands know of MPI jobs. None of it needs MPI.
hkc_stopped_library(hkc_ranks_link DIRS stopped USES hkc_sys)
hkc_library(hkc_ranks USES hkc_ranks_link hkc_group hkc_base)
