# What both the library and `hkc` know of a job.
hkc_library(hkc_jobs USES hkc_base)
# What they and hkc-restart do with a job's images.
hkc_library(hkc_job_images DIRS saved USES hkc_jobs hkc_host hkc_image hkc_store)
# Or sqrt() would make every process load libm.
target_compile_options(hkc_jobs PRIVATE -fno-math-errno)
# What only `hkc` needs.
hkc_library(hkc_job_tools DIRS launch launch/voting plan USES hkc_job_images hkc_control hkc_host hkc_image hkc_store hkc_voting)
configure_file(slurm/hkc-job.sh ${PROJECT_BINARY_DIR}/share/hkc/hkc-job.sh COPYONLY)
