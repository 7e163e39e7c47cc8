# What softgpu's two libraries have in common.

# softgpu_shared_library(TARGET NAME SOVERSION): build/lib/softgpu/libNAME.so.SOVERSION. Its calls to itself, and
# the addresses that it hands out, can't be interposed, and it brings no C++ library into the program.
function(softgpu_shared_library target name soversion)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/softgpu)
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc -Wl,-Bsymbolic,-z,defs,-z,nodelete)
endfunction()

# softgpu_export_only(TARGET PATTERNS [VERSION]): hides every other symbol.
function(softgpu_export_only target patterns)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(GENERATE OUTPUT ${script} CONTENT "${ARGN} { global: ${patterns}; local: *; };\n")
  target_link_options(${target} PRIVATE -Wl,--version-script=${script})
endfunction()

# softgpu_error_names(HEADER PATTERN): error_names.inc, with `{name, "name"},` for each enumerator that matches.
function(softgpu_error_names header pattern)
  file(STRINGS ${HKC_CUDA_INCLUDE}/${header} lines REGEX "^ +(${pattern}) += +[0-9]+")
  list(TRANSFORM lines REPLACE "^ +([A-Za-z0-9_]+).*" "{\\1, \"\\1\"},\n")
  list(JOIN lines "" text)
  file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/error_names.inc CONTENT "${text}")
endfunction()
