# Third-party code, as targets named dep::*. Whatever ends up in libhkc.so is static or header-only,
# so that the library adds nothing to the process that it is loaded into.
find_package(Threads REQUIRED)
find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_program(HKC_PYTHON python3 REQUIRED)

function(hkc_dependency name header)
  find_path(HKC_${name}_INCLUDE ${header} REQUIRED)
  add_library(dep::${name} INTERFACE IMPORTED)
  target_include_directories(dep::${name} INTERFACE ${HKC_${name}_INCLUDE})
  if(ARGN)
    find_library(HKC_${name}_LIBRARY NAMES ${ARGN} REQUIRED)
    target_link_libraries(dep::${name} INTERFACE ${HKC_${name}_LIBRARY})
  endif()
endfunction()

hkc_dependency(zstd zstd.h libzstd.a)
hkc_dependency(lz4 lz4.h liblz4.a)
hkc_dependency(zlib zlib.h libz.a z)
# Static where possible, so that the installed commands need only glibc.
hkc_dependency(elf libelf.h libelf.a elf)
target_link_libraries(dep::elf INTERFACE dep::zlib dep::zstd)
hkc_dependency(isal isa-l/erasure_code.h)  # Loaded by dlopen, when parity is first needed.
hkc_dependency(zfp zfp.h libzfp.so.1)  # Only for hkc-zfp; see src/lossy/coder.h.
hkc_dependency(xxhash xxhash.h)
hkc_dependency(fmt fmt/format.h)
hkc_dependency(json nlohmann/json.hpp)
hkc_dependency(cli11 CLI/CLI.hpp)

find_program(HKC_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin REQUIRED)
get_filename_component(cuda_bin ${HKC_NVCC} DIRECTORY)
get_filename_component(HKC_CUDA_ROOT ${cuda_bin} DIRECTORY)
find_program(HKC_PTXAS ptxas HINTS ${cuda_bin} REQUIRED)
find_path(HKC_CUDA_INCLUDE cuda.h REQUIRED
          HINTS ${HKC_CUDA_ROOT}/include ${HKC_CUDA_ROOT}/targets/x86_64-linux/include)
add_library(dep::cuda_headers INTERFACE IMPORTED)
target_include_directories(dep::cuda_headers INTERFACE ${HKC_CUDA_INCLUDE})
