hkc_stopped_library(hkc_history_format DIRS format USES hkc_base)
hkc_stopped_library(hkc_history_recorder DIRS recorder recorder/lookup recorder/state USES hkc_history_format)
hkc_library(hkc_history_options DIRS options USES hkc_history_recorder hkc_base)
