hkc_library(hkc_cuda DIRS . calls backends USES hkc_audit hkc_driver hkc_image hkc_ptx)
