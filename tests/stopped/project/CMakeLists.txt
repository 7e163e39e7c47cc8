# A project of its own, which check_test.cpp builds, since most of its targets must fail. Each is one case of
# cases/cases.cpp, as a stopped library, and a program that links it.
cmake_minimum_required(VERSION 3.22)
project(stopped_cases LANGUAGES CXX ASM)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-ffunction-sections -fdata-sections)
include_directories(../../..)
include(../../../cmake/targets.cmake)

hkc_library(ordinary DIRS ordinary)
add_library(main OBJECT main.cpp)

function(add_case name)
  hkc_stopped_library(${name}_library ${ARGN} DIRS cases USES ordinary)
  string(TOUPPER ${name} macro)
  target_compile_definitions(${name}_library PRIVATE ${macro})
  add_executable(${name} $<TARGET_OBJECTS:main>)
  target_link_libraries(${name} ${name}_library)
endfunction()

foreach(name harmless hooks throws throws_through_ordinary_code mallocs mallocs_through_ordinary_code mallocs_through_libc
        news_without_scratch_heap)
  add_case(${name})
endforeach()
add_case(news SCRATCH_HEAP)
add_case(throws_through_libstdcxx SCRATCH_HEAP)

add_library(hooks_in_ordinary_code cases/cases.cpp)
target_compile_definitions(hooks_in_ordinary_code PRIVATE HOOKS)
