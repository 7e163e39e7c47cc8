hkc_test(stopped_check_test)
target_compile_definitions(stopped_check_test PRIVATE HKC_CMAKE="${CMAKE_COMMAND}" HKC_CXX="${CMAKE_CXX_COMPILER}"
                           HKC_C="${CMAKE_C_COMPILER}" HKC_GENERATOR="${CMAKE_GENERATOR}" HKC_MAKE="${CMAKE_MAKE_PROGRAM}")
