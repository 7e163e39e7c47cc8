hkc_library(hkc_checkpoint DIRS . requests USES hkc_audit hkc_control hkc_image hkc_ranks hkc_jobs hkc_store $<TARGET_NAME_IF_EXISTS:hkc_host> $<TARGET_NAME_IF_EXISTS:hkc_cuda>)
