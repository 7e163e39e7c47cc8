hkc_stopped_library(hkc_history_format DIRS format USES hkc_base)
hkc_stopped_library(hkc_history_recorder DIRS recorder recorder/lookup recorder/state USES hkc_history_format)
hkc_library(hkc_history_options DIRS options USES hkc_history_recorder hkc_base)

# For the hooks: moved paths, repeated appends, and children that libhkc can't enter.
hkc_stopped_library(hkc_history_listing DIRS unseen/listing USES hkc_base)
hkc_stopped_library(hkc_history_hooks DIRS moves repeats unseen USES hkc_history_listing hkc_history_recorder)
hkc_library(hkc_history_offer DIRS repeats/offer USES hkc_base)

# For hkc-restart.
hkc_library(hkc_history_undo DIRS undo undo/steps USES hkc_history_recorder hkc_history_listing hkc_base)
