hkc_stopped_library(hkc_ids DIRS . locks USES hkc_sys)
