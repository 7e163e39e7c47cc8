hkc_library(hkc_host DIRS . files files/kinds USES hkc_image hkc_base ${CMAKE_DL_LIBS})
# It replaces operator new, which only a program that takes snapshots should get.
hkc_compile_apart(files/scratch_heap.cpp)
