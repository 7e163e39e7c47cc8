add_executable(random_descriptors programs/random_descriptors.cpp)
target_link_libraries(random_descriptors PRIVATE Threads::Threads rt)
add_executable(renumber programs/renumber.c)
add_executable(list_folder programs/list_folder.c)
add_executable(remember_ids programs/remember_ids.c)
set_target_properties(random_descriptors renumber list_folder remember_ids
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(files_restart_test NEEDS hkc_preload hkc-restart random_descriptors renumber list_folder remember_ids)
