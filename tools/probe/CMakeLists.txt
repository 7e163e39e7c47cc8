# The programs that `hkc doctor` experiments on.
add_executable(hkc-probe main.cpp allocating_thread.cpp gpu.cpp)
target_link_libraries(hkc-probe PRIVATE hkc_driver)
target_compile_options(hkc-probe PRIVATE -O1)

# Machine code and PTX for each family, so that an original from ptxas meets a variant from the driver's JIT.
foreach(sm 75 80 90 100 120)
  list(APPEND architectures "-gencode=arch=compute_${sm},code=[sm_${sm},compute_${sm}]")
endforeach()
add_custom_command(
  OUTPUT runtime.o
  COMMAND ${HKC_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -O2 ${architectures} -Xcompiler=-fPIC,-Wall,-Wextra,-Werror
          -c ${CMAKE_CURRENT_SOURCE_DIR}/runtime.cu -o runtime.o
  DEPENDS runtime.cu
  VERBATIM)

find_library(HKC_CUDART_STATIC libcudart_static.a REQUIRED
             HINTS ${HKC_CUDA_ROOT}/lib64 ${HKC_CUDA_ROOT}/lib ${HKC_CUDA_INCLUDE}/../lib)
add_executable(hkc-probe-static runtime.o)
target_link_libraries(hkc-probe-static PRIVATE ${HKC_CUDART_STATIC} Threads::Threads ${CMAKE_DL_LIBS} rt)
# The same for softgpu, on which NVIDIA's runtime can't run.
add_executable(hkc-probe-softgpu runtime.o)
target_link_libraries(hkc-probe-softgpu PRIVATE softgpu_cudart)
set_target_properties(hkc-probe-softgpu PROPERTIES INSTALL_RPATH $ORIGIN/../../lib/softgpu)

foreach(probe hkc-probe hkc-probe-static hkc-probe-softgpu)
  set_target_properties(${probe} PROPERTIES LINKER_LANGUAGE CXX
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)
  target_link_options(${probe} PRIVATE -static-libstdc++ -static-libgcc)
endforeach()
