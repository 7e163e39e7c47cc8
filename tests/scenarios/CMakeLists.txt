hkc_library(hkc_scenario_harness DIRS harness USES hkc_test_support hkc_image)

# A program for softgpu, and the same for the GPU kit.
include(${PROJECT_SOURCE_DIR}/kit/programs.cmake)
function(hkc_scenario_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;FLAGS" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND programs/)
  hkc_cuda_program(${name} SOURCES ${ARG_SOURCES} HEADERS ${PROJECT_SOURCE_DIR}/samples/sample.cuh FLAGS ${ARG_FLAGS})
  hkc_kit_program(programs/${name} SOURCES ${ARG_SOURCES} FLAGS ${ARG_FLAGS})
endfunction()

hkc_scenario_program(kernels SOURCES kernels.cu FLAGS -O3 -arch=sm_80)
hkc_scenario_program(kernels_debug SOURCES kernels.cu FLAGS -G -arch=sm_80)
hkc_scenario_program(streams SOURCES streams.cu FLAGS -O3 -arch=sm_80)
hkc_scenario_program(driver_api SOURCES driver_api.cu FLAGS -O3 -arch=sm_80 -lcuda -lnvrtc)
hkc_scenario_program(waiting SOURCES waiting.cu FLAGS -O3 -arch=sm_80)
hkc_scenario_program(linked SOURCES linked.cu linked_callee.cu FLAGS -O3 -arch=sm_80 -rdc=true)
hkc_scenario_program(unfreezable SOURCES unfreezable.cu
  FLAGS -O3 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_75,code=compute_75)

hkc_cuda_program(kernels_sm120.ptx SOURCES programs/kernels.cu FLAGS -O3 -arch=sm_120 -ptx)

add_subdirectory(mutant)

add_library(nccl_stand_in SHARED programs/nccl.c)
target_link_libraries(nccl_stand_in PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(nccl_stand_in PROPERTIES OUTPUT_NAME nccl LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/nccl)

hkc_test(scenario_test USES hkc_scenario_harness
  NEEDS streams_program driver_api_program nccl_stand_in
        product samples kernels_program kernels_debug_program waiting_program linked_program unfreezable_program
        kernels_sm120.ptx_program hkc_mutant)

# A sweep shares its points between the data paths. The tests that do not sweep run once more, on the direct one.
set(unswept BadImage.* FailedWork.* InFlight.WhenStreamsShareOneQueue Inspect.* KernelWithoutPtx.* Mutant.* OnSoftgpu.*
            OtherMachine.* Refusal.* RestlessKernel.* TimedOutCheckpoints.* Cache.IsFilled* Cache.Replaces*)
list(JOIN unswept : unswept)
gtest_discover_tests(scenario_test TEST_FILTER ${unswept} TEST_SUFFIX .direct DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600 ENVIRONMENT TEST_DATA_PATH=direct)
