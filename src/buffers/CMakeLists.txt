hkc_library(hkc_buffers USES hkc_cuda hkc_lossy hkc_store hkc_jobs hkc_host)
