hkc_library(hkc_elf)
