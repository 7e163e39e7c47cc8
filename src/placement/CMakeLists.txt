# Which GPUs a restarted or resumed job gets.
hkc_library(hkc_placement USES hkc_driver hkc_base)
