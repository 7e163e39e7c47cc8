cmake_minimum_required(VERSION 3.22)
project(hkc VERSION 0.1.0 LANGUAGES C CXX ASM)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
# Newer g++ takes most references that a function returns for dangling. And what its optimiser guesses about code
# inlined from the standard library changes with each release, which must not stop a user's build.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
  foreach(guess array-bounds free-nonheap-object maybe-uninitialized nonnull restrict stringop-overflow
          stringop-overread stringop-truncation use-after-free)
    add_compile_options(-Wno-error=${guess})
  endforeach()
endif()
# conda's compilers add a search path of their own. As an old-style tag it would outrank LD_LIBRARY_PATH, and
# programs would get NVIDIA's runtime when they ask for softgpu's.
set(HKC_WEAK_SEARCH_PATH --enable-new-dtags)
add_link_options(-Wl,--gc-sections -Wl,${HKC_WEAK_SEARCH_PATH})
# Their static C++ library would also bring 10 MiB of debugging information to each program.
add_link_options($<$<CONFIG:Release>:-Wl,--strip-debug>)
include_directories(${PROJECT_SOURCE_DIR})

# A target's sources are compiled and linted as one unit, since headers are most of the work. g++ then takes
# them for headers, and objects to their anonymous namespaces.
option(HKC_UNITY "Compile each target as one translation unit" ON)
if(HKC_UNITY)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

include(cmake/left_out.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
enable_testing()

file(GLOB parts CONFIGURE_DEPENDS
     src/*/CMakeLists.txt */CMakeLists.txt tests/*/CMakeLists.txt tests/unit/*/CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# What users get: every target but the tests, samples, benchmarks and the GPU kit.
add_custom_target(product)
function(hkc_add_to_product folder)
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  list(FILTER subfolders EXCLUDE REGEX "/(tests(/unit)?/[^/]+|samples|bench|kit)$")
  foreach(subfolder ${subfolders})
    get_directory_property(targets DIRECTORY ${subfolder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
      add_dependencies(product ${target})
    endforeach()
    hkc_add_to_product(${subfolder})
  endforeach()
endfunction()
hkc_add_to_product(${PROJECT_SOURCE_DIR})
include(cmake/install.cmake)
