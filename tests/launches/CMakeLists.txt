hkc_cuda_program(launches SOURCES programs/launches.cu FLAGS -O3 -arch=sm_80 -lcuda
                 HEADERS ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/buffers.cuh
                         ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/program.cuh)
hkc_cuda_program(compilers SOURCES programs/compilers.cu FLAGS -arch=sm_80 -lcuda -lnvrtc -lnvJitLink
                 HEADERS ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/buffers.cuh
                         ${PROJECT_SOURCE_DIR}/tests/scenarios/programs/program.cuh)
hkc_cuda_program(compiler_plugin.so SOURCES programs/compiler_plugin.cu FLAGS -O2 -shared -Xcompiler=-fPIC -lnvrtc)
add_executable(compilers_absent programs/compilers_absent.c)
target_link_libraries(compilers_absent PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(compilers_absent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(launch_test USES hkc_scenario_harness
         NEEDS product launches_program compilers_program compiler_plugin.so_program compilers_absent)
