hkc_library(hkc_freeze_rig DIRS rig USES hkc_ptx softgpu_engine hkc_test_support)
hkc_cuda_program(freezing.ptx SOURCES freezing.cu FLAGS -O3 -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(freezing_debug.ptx SOURCES freezing.cu FLAGS -G -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(costly.ptx SOURCES costly.cu FLAGS -O3 -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(hazards.ptx SOURCES hazards.cu FLAGS -O3 -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(sums.ptx SOURCES sums.cu FLAGS -O3 -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(look_alikes.ptx SOURCES look_alikes.cu FLAGS -O3 -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_cuda_program(look_alikes_debug.ptx SOURCES look_alikes.cu FLAGS -G -arch=sm_80 -ptx STATIC_RUNTIME)
hkc_test(passes_test USES hkc_freeze_rig hkc_machine_code
         NEEDS costly.ptx_program freezing.ptx_program freezing_debug.ptx_program hazards.ptx_program
               look_alikes.ptx_program look_alikes_debug.ptx_program sums.ptx_program)
