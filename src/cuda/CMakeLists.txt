# The rules and the records. They make no driver call, which queue_test proves by linking them alone.
hkc_library(hkc_cuda_queue DIRS memory kernels queue USES hkc_base dep::cuda_headers)
hkc_library(hkc_cuda DIRS registry variants timing submit freeze backends api
  USES hkc_cuda_queue hkc_audit hkc_cache hkc_driver hkc_image hkc_ptx)
