hkc_library(hkc_cache USES hkc_ptx_read)
