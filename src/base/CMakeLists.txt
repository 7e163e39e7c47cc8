hkc_library(hkc_base DIRS . process settings USES hkc_sys dep::fmt dep::xxhash Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS HKC_VERSION="${PROJECT_VERSION}")
set_source_files_properties(hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
hkc_compile_apart(format_engine.cpp hash.cpp)
