file(GLOB sources CONFIGURE_DEPENDS *.cpp image/*.cpp memory/*.cpp memory/*.S terminal/*.cpp tree/*.cpp)
add_executable(hkc-restart ${sources})
target_link_libraries(hkc-restart PRIVATE hkc_ranks hkc_script_group hkc_host hkc_job_images hkc_store hkc_image hkc_placement hkc_usage hkc_base rt)
# Static, since loading libstdc++ would be a good part of a small program's restart.
target_link_options(hkc-restart PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
target_link_libraries(hkc-restart PRIVATE hkc_voting)
