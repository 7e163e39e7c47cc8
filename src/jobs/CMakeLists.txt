# What both the library and `hkc` know of a job.
hkc_library(hkc_jobs USES hkc_base)
# What only `hkc` needs.
hkc_library(hkc_job_tools DIRS launch plan USES hkc_jobs hkc_control hkc_host hkc_image hkc_store)
configure_file(slurm/hkc-job.sh ${PROJECT_BINARY_DIR}/share/hkc/hkc-job.sh COPYONLY)
