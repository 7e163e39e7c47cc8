# Without a search path of its own, so that it runs on a GPU too.
add_executable(direct_subject programs/subject.cpp programs/calls.cpp programs/frameworks.cpp programs/neighbours.cpp)
target_link_libraries(direct_subject PRIVATE softgpu_cuda Threads::Threads dep::cuda_headers)
set_target_properties(direct_subject PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs SKIP_BUILD_RPATH ON)

hkc_library(hkc_direct_harness DIRS harness USES hkc_scenario_harness)
hkc_test(direct_test USES hkc_direct_harness NEEDS product direct_subject)
