hkc_test(files_test USES hkc_host)
