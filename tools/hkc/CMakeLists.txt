file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_executable(hkc ${sources})
target_link_libraries(hkc PRIVATE hkc_cli hkc_audit hkc_control hkc_driver hkc_ids hkc_placement hkc_ranks hkc_image hkc_job_tools dep::elf dep::json)
# Not hot, and slow to optimise.
set_source_files_properties(images/inspect_json.cpp reports_json.cpp audit.cpp doctor/doctor.cpp
                            doctor/checks.cpp doctor/hang.cpp doctor/probe.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(hkc PRIVATE hkc_lossy)
