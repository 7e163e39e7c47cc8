hkc_stopped_library(hkc_ids USES hkc_sys)
