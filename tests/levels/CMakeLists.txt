hkc_library(hkc_levels_rig DIRS rig USES hkc_store)
hkc_test(levels_test USES hkc_levels_rig NEEDS hkc hkc-restart hkc_preload hkc-flush control_subject)
