add_executable(lossy_subject programs/subject.cpp)
target_link_libraries(lossy_subject PRIVATE hkc_preload softgpu_cuda dep::cuda_headers)
target_compile_options(lossy_subject PRIVATE -O1)
set_target_properties(lossy_subject PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(lossy_test NEEDS hkc hkc-zfp lossy_subject heat_lossy_program softgpu_cudart)
