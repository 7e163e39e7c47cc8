hkc_test(checkpoint_test USES hkc_checkpoint)
