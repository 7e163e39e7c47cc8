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

include(${CMAKE_CURRENT_LIST_DIR}/stopped/library.cmake)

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
