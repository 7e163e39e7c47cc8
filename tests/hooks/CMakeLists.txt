add_executable(change_files programs/change_files.cpp)
target_compile_options(change_files PRIVATE -O1 -D_FORTIFY_SOURCE=2)
target_link_libraries(change_files PRIVATE Threads::Threads rt)
add_executable(obey programs/obey.c)
add_library(pidfd_spawn SHARED programs/pidfd_spawn.c)
target_link_libraries(pidfd_spawn PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(pidfd_spawn PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(obey PRIVATE ${CMAKE_DL_LIBS} Threads::Threads -Wl,--push-state,--no-as-needed pidfd_spawn
  -Wl,--pop-state)
# It needs no static libc, and no sanitizer could run in it.
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/programs/static_writer DEPENDS programs/static_writer.S
  COMMAND ${CMAKE_C_COMPILER} -static -nostdlib ${CMAKE_CURRENT_SOURCE_DIR}/programs/static_writer.S
          -o ${PROJECT_BINARY_DIR}/programs/static_writer)
add_custom_target(static_writer_program DEPENDS ${PROJECT_BINARY_DIR}/programs/static_writer)
set_target_properties(change_files obey PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(file_hooks_test NEEDS hkc_preload hkc-restart change_files obey static_writer_program)
