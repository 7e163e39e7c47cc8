hkc_bench(voting_bench NEEDS product heat_program)
