add_executable(random_changes programs/changes.cpp programs/main.cpp)
target_link_libraries(random_changes PRIVATE ${CMAKE_DL_LIBS})
target_link_options(random_changes PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(random_changes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(random_changes_test NEEDS product random_changes)
