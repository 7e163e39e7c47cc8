hkc_library(hkc_lossy USES hkc_image hkc_base)

add_executable(hkc-zfp program/main.cpp program/tile_codec.cpp)
target_link_libraries(hkc-zfp PRIVATE hkc_base dep::zfp Threads::Threads)
target_link_options(hkc-zfp PRIVATE -static-libstdc++ -static-libgcc)
# An install has its own zfp, and the OpenMP runtime that zfp is linked with. A program's search path serves only
# the libraries that it names itself, so it names both.
find_library(HKC_GOMP_LIBRARY libgomp.so.1 REQUIRED)
target_link_libraries(hkc-zfp PRIVATE -Wl,--push-state,--no-as-needed ${HKC_GOMP_LIBRARY} -Wl,--pop-state)
set_target_properties(hkc-zfp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc
                                         INSTALL_RPATH "$ORIGIN/../../lib/hkc")
foreach(library ${HKC_zfp_LIBRARY} ${HKC_GOMP_LIBRARY})
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  install(PROGRAMS ${file} DESTINATION lib/hkc RENAME ${name})
endforeach()
