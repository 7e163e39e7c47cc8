hkc_stopped_library(hkc_sys DIRS . messages)
