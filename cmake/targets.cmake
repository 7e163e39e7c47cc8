# The kinds of target that the parts declare.

# hkc_library(NAME [DIRS folder...] [USES target...]): a static library of the sources in DIRS (default: here).
function(hkc_library name)
  cmake_parse_arguments(ARG "" "" "DIRS;USES" ${ARGN})
  if(NOT ARG_DIRS)
    set(ARG_DIRS .)
  endif()
  set(sources)
  foreach(folder ${ARG_DIRS})
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.S)
    list(APPEND sources ${found})
  endforeach()
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()

# hkc_stopped_library(NAME [SCRATCH_HEAP] [DIRS folder...] [USES target...]): a library that runs while the app's
# threads are stopped. It is built without exceptions, and whatever links it also waits for NAME_check. That links
# NAME with no libc, and fails if any of its functions can reach a symbol that stopped/allowed.S does not list.
# SCRATCH_HEAP allows operator new, for code that only runs inside a ScratchHeap::Scope.
function(hkc_stopped_library name)
  cmake_parse_arguments(ARG "SCRATCH_HEAP" "" "DIRS;USES" ${ARGN})
  hkc_library(${name} DIRS ${ARG_DIRS} USES ${ARG_USES})
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-lto)
  # Instrumented code calls its own runtime everywhere.
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=|--coverage")
    return()
  endif()
  set(rules ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stopped)
  add_library(${name}_check MODULE ${rules}/allowed.S $<TARGET_OBJECTS:${name}>)
  target_compile_definitions(${name}_check PRIVATE $<$<BOOL:${ARG_SCRATCH_HEAP}>:SCRATCH_HEAP>)
  target_link_libraries(${name}_check PRIVATE ${ARG_USES} -l:libstdc++.a -lgcc)
  # With --wrap, the linker names the function that throws or allocates, and not the inside of libstdc++.
  target_link_options(${name}_check PRIVATE -fuse-ld=bfd -nostdlib -T${rules}/roots.ld
    LINKER:--gc-sections,-z,defs,--exclude-libs,ALL,--allow-multiple-definition
    LINKER:--wrap=__cxa_throw,--wrap=__cxa_allocate_exception $<$<NOT:$<BOOL:${ARG_SCRATCH_HEAP}>>:LINKER:--wrap=_Znwm>)
  set_target_properties(${name}_check PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${rules}/roots.ld
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_library(${name}_checked INTERFACE)
  add_dependencies(${name}_checked ${name}_check)
  target_link_libraries(${name} INTERFACE ${name}_checked)
endfunction()

# hkc_compile_apart(file...): keeps these out of their target's one translation unit.
function(hkc_compile_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# hkc_test(NAME [USES target...] [NEEDS target...]): build/tests/NAME, from this folder's *.cpp.
# NEEDS lists what the tests run rather than link.
function(hkc_test name)
  cmake_parse_arguments(ARG "" "" "USES;NEEDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE hkc_test_support ${ARG_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(ARG_NEEDS)
    add_dependencies(${name} ${ARG_NEEDS})
  endif()
  include(GoogleTest)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
endfunction()

# hkc_cuda_program(NAME SOURCES file... [HEADERS file...] [FLAGS flag...] [STATIC_RUNTIME] [FOLDER dir]):
# build/FOLDER/NAME (default build/programs), compiled by nvcc as a user would. FLAGS replace -O3 -arch=sm_80.
# It is rebuilt when a header beside its first source changes, or one of HEADERS.
function(hkc_cuda_program name)
  cmake_parse_arguments(ARG "STATIC_RUNTIME" "FOLDER" "SOURCES;HEADERS;FLAGS" ${ARGN})
  if(NOT ARG_FOLDER)
    set(ARG_FOLDER programs)
  endif()
  if(NOT ARG_FLAGS)
    set(ARG_FLAGS -O3 -arch=sm_80)
  endif()
  if(NOT ARG_STATIC_RUNTIME)
    list(APPEND ARG_FLAGS -cudart shared)
  endif()
  set(folder ${PROJECT_BINARY_DIR}/${ARG_FOLDER})
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM ARG_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(GET ARG_SOURCES 0 first)
  get_filename_component(beside ${first} DIRECTORY)
  file(GLOB headers CONFIGURE_DEPENDS ${beside}/*.cuh ${beside}/*.h)
  add_custom_command(
    OUTPUT ${folder}/${name}
    COMMAND ${HKC_NVCC} -std=c++17 -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}
            -Xcompiler=-Wall,-Wextra,-Werror ${ARG_SOURCES} ${ARG_FLAGS}
            -Xlinker=${HKC_WEAK_SEARCH_PATH} -lpthread -ldl -o ${folder}/${name}
    DEPENDS ${ARG_SOURCES} ${ARG_HEADERS} ${headers}
    VERBATIM)
  add_custom_target(${name}_program ALL DEPENDS ${folder}/${name})
endfunction()

# hkc_bench(NAME [SOURCES file...] [USES target...] [NEEDS target...]): build/bench/NAME, by default from this
# folder's *.cpp. `make bench` runs it with no arguments. It may use tests/support and Google Benchmark, whose
# main() it gets unless it has its own.
function(hkc_bench name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;NEEDS" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_executable(${name} EXCLUDE_FROM_ALL ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE benchmark::benchmark_main hkc_test_support ${ARG_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  if(ARG_NEEDS)
    add_dependencies(${name} ${ARG_NEEDS})
  endif()
  add_dependencies(benchmarks ${name})
endfunction()
