hkc_cuda_program(known_graphs SOURCES programs/known_graphs.cu)
add_library(steady_nvml MODULE programs/steady_nvml.c)
set_target_properties(steady_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs
                                             C_VISIBILITY_PRESET default)

hkc_test(launch_graph_test USES hkc_audit dep::json NEEDS hkc hkc_preload softgpu_cuda softgpu_cudart
  known_graphs_program steady_nvml)
