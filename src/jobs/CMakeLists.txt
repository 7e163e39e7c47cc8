# What both the library and `hkc` know of a job.
hkc_library(hkc_jobs USES hkc_base)
hkc_library(hkc_steps DIRS steps USES hkc_jobs)
# What they and hkc-restart do with a job's images.
hkc_library(hkc_job_images DIRS saved USES hkc_jobs hkc_steps hkc_host hkc_image hkc_store)
# Or sqrt() would make every process load libm.
target_compile_options(hkc_jobs PRIVATE -fno-math-errno)
# What only `hkc` needs.
hkc_library(hkc_job_tools DIRS launch launch/steps launch/voting plan USES hkc_job_images hkc_control hkc_host hkc_image hkc_store hkc_voting)
# The two programs of a script's steps.
add_executable(hkc-step steps/stand_in/main.cpp)
add_executable(hkc-task steps/task/main.cpp steps/task/outputs.cpp)
target_link_libraries(hkc-task PRIVATE hkc_control hkc_store)
foreach(program hkc-step hkc-task)
  target_link_libraries(${program} PRIVATE hkc_steps)
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)
endforeach()
foreach(script hkc-job.sh hkc-script.sh)
  configure_file(slurm/${script} ${PROJECT_BINARY_DIR}/share/hkc/${script} COPYONLY)
endforeach()
