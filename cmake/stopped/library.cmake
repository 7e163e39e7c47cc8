# The check follows calls into libstdc++. It uses a copy without SystemTap's notes, which would count as calls of
# __cxa_throw.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
                OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE)
set(cxx_library_copy ${PROJECT_BINARY_DIR}/stopped/libstdc++.a)
if(${cxx_library} IS_NEWER_THAN ${cxx_library_copy})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/stopped)
  execute_process(COMMAND ${CMAKE_OBJCOPY} --strip-debug --remove-section=.note.stapsdt ${cxx_library} ${cxx_library_copy}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()

# hkc_stopped_library(NAME [SCRATCH_HEAP] [DIRS folder...] [USES target...]): a library that runs while the app's
# threads are stopped. It is built without exceptions, and whatever links it also waits for NAME_check. That links
# NAME with no libc, and fails if any of its functions can reach a symbol that allowed.S does not list.
# SCRATCH_HEAP allows operator new, for code that only runs inside a ScratchHeap::Scope.
function(hkc_stopped_library name)
  cmake_parse_arguments(ARG "SCRATCH_HEAP" "" "DIRS;USES" ${ARGN})
  hkc_library(${name} DIRS ${ARG_DIRS} USES ${ARG_USES})
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-lto)
  # Instrumented code calls its own runtime everywhere.
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=|--coverage")
    return()
  endif()
  set(rules ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name}_check MODULE ${rules}/allowed.S $<TARGET_OBJECTS:${name}>)
  target_compile_definitions(${name}_check PRIVATE $<$<BOOL:${ARG_SCRATCH_HEAP}>:SCRATCH_HEAP>)
  target_link_libraries(${name}_check PRIVATE ${ARG_USES})
  # With --wrap, the linker names the function that throws or allocates, and not the inside of libstdc++.
  target_link_options(${name}_check PRIVATE -fuse-ld=bfd -nostartfiles -nolibc -static-libstdc++
    -L${PROJECT_BINARY_DIR}/stopped -T${rules}/roots.ld
    LINKER:--gc-sections,-z,defs,--exclude-libs,ALL,--allow-multiple-definition
    LINKER:--wrap=__cxa_throw,--wrap=__cxa_allocate_exception $<$<NOT:$<BOOL:${ARG_SCRATCH_HEAP}>>:LINKER:--wrap=_Znwm>)
  set_target_properties(${name}_check PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${rules}/roots.ld
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_library(${name}_checked INTERFACE)
  add_dependencies(${name}_checked ${name}_check)
  target_link_libraries(${name} INTERFACE ${name}_checked)
endfunction()
