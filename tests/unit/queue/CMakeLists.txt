# Linked whole and without the driver, so the build fails if the rules come to call it.
hkc_test(queue_test USES -Wl,--whole-archive hkc_cuda_queue -Wl,--no-whole-archive)
target_link_options(queue_test PRIVATE -Wl,--no-gc-sections)
