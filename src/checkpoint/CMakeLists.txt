# What a checkpoint does of its own while threads are stopped.
hkc_stopped_library(hkc_checkpoint_stopped DIRS stopped USES hkc_group hkc_host hkc_image_stopped)

# What follows a commit, in the library or, before an exit, in a program of its own.
hkc_library(hkc_publishing DIRS publish USES hkc_image hkc_jobs hkc_store)
add_executable(hkc-publish publish/program/main.cpp)
target_link_libraries(hkc-publish PRIVATE hkc_publishing)
target_link_options(hkc-publish PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(hkc-publish PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)

hkc_library(hkc_checkpoint DIRS . device mpi notice requests steps suspending tree
  USES hkc_checkpoint_stopped hkc_publishing hkc_audit hkc_control hkc_cuda hkc_host hkc_job_images hkc_mpi_group hkc_script_group hkc_ranks
       hkc_voting_device)
hkc_compile_apart(sequence.cpp notice/grace.cpp requests/stride.cpp)  # So that their unit tests link nothing else.

add_executable(hkc-watch notice/program/main.cpp)
target_link_libraries(hkc-watch PRIVATE hkc_control)
target_link_options(hkc-watch PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(hkc-watch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)

add_dependencies(hkc_checkpoint hkc-publish hkc-watch)
