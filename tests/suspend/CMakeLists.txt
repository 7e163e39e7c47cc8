# Bound at load, so its table of imports is read-only. That of NVIDIA's library is not.
add_library(suspend_locker SHARED programs/locker.c)
target_link_libraries(suspend_locker PRIVATE Threads::Threads)
target_link_options(suspend_locker PRIVATE -Wl,-z,now,-z,relro)
set_target_properties(suspend_locker PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(suspend_test USES hkc_direct_harness hkc_host hkc_placement suspend_locker ${CMAKE_DL_LIBS}
         NEEDS product direct_subject process_machine jobs_steps kernels_program)
