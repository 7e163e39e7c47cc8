hkc_library(hkc_buffers USES hkc_cuda hkc_image hkc_jobs hkc_host)
