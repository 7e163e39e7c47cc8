hkc_test(host_test USES hkc_elf hkc_host)
