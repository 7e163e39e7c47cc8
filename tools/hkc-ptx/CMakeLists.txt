file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hkc-ptx ${sources})
target_link_libraries(hkc-ptx PRIVATE hkc_ptx hkc_ptx_elf hkc_cache hkc_cli dep::json)
