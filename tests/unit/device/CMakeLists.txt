hkc_test(device_test USES hkc_cuda NEEDS softgpu_cuda)
