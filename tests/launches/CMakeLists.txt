hkc_cuda_program(launches SOURCES programs/launches.cu FLAGS -O3 -arch=sm_80 -lcuda
                 HEADERS ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/buffers.cuh
                         ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/program.cuh)

hkc_test(launch_test USES hkc_scenario_harness NEEDS product launches_program)
