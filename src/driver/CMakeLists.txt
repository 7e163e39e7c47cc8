hkc_library(hkc_driver USES hkc_elf hkc_base dep::cuda_headers ${CMAKE_DL_LIBS})
# It reads cuda.h in another mode than the other files do.
hkc_compile_apart(arguments.cpp)
