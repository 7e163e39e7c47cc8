hkc_test(base_test NEEDS product)
