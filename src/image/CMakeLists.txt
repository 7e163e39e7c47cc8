hkc_stopped_library(hkc_image_stopped DIRS stopped USES hkc_base dep::zstd)
hkc_library(hkc_image USES hkc_image_stopped hkc_base dep::zstd)
