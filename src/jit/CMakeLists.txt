hkc_library(hkc_jit USES hkc_cache hkc_driver ${CMAKE_DL_LIBS})
