hkc_cuda_program(voted SOURCES programs/voted.cu)
hkc_test(voting_test USES hkc_job_tools dep::json NEEDS product voted_program heat_program)
