hkc_test(undo_test USES hkc_history_undo)
