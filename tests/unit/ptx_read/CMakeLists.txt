# Real nvcc output to read, in build/ptx-inputs.
add_custom_target(ptx_read_inputs)
function(ptx_input name sources)
  list(TRANSFORM sources PREPEND programs/)
  hkc_cuda_program(${name} SOURCES ${sources} FLAGS ${ARGN} FOLDER ptx-inputs)
  add_dependencies(ptx_read_inputs ${name}_program)
endfunction()

ptx_input(features.ptx features.cu -ptx -arch=sm_80)
ptx_input(features_lines.ptx features.cu -ptx -arch=sm_80 -lineinfo)
ptx_input(features_debug.ptx features.cu -ptx -arch=sm_80 -G)
ptx_input(features.fatbin features.cu -fatbin -gencode=arch=compute_80,code=sm_80 --compress-mode=size)
ptx_input(plain.fatbin scale.cu -fatbin -arch=sm_90a --no-compress --fmad=false -maxrregcount=64
          -Xptxas=-dlcm=cg,-dscm=wt,-O2,-w)
ptx_input(lz4.fatbin scale.cu -fatbin -gencode=arch=compute_100f,code=[sm_100,compute_100f] --compress-mode=speed)
ptx_input(debug.fatbin scale.cu -fatbin -G -gencode=arch=compute_75,code=[sm_86,compute_75])
ptx_input(mixed.fatbin scale.cu -fatbin -gencode=arch=compute_75,code=sm_80
          -gencode=arch=compute_80,code=[sm_89,compute_80])
ptx_input(lines.fatbin scale.cu -fatbin -lineinfo --no-compress -gencode=arch=compute_80,code=sm_80)
ptx_input(no_ptx.o scale.cu -c -gencode=arch=compute_80,code=sm_80)
ptx_input(relocatable "caller.cu;callee.cu" -arch=sm_80 -rdc=true)

hkc_test(ptx_read_test USES hkc_corpus dep::json dep::cuda_headers NEEDS ptx_read_inputs hkc-ptx)
target_compile_definitions(ptx_read_test PRIVATE HKC_AR="${CMAKE_AR}")
