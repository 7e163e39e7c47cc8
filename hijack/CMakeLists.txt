file(GLOB sources CONFIGURE_DEPENDS *.cpp *.S compilers/*.cpp libc/*.cpp libc/*.S libc/*/*.cpp libc/*/*.S)
add_library(hkc_preload SHARED ${sources})
set_target_properties(hkc_preload PROPERTIES OUTPUT_NAME hkc LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(hkc_preload PRIVATE
  $<TARGET_NAME_IF_EXISTS:hkc_checkpoint> $<TARGET_NAME_IF_EXISTS:hkc_host> $<TARGET_NAME_IF_EXISTS:hkc_cuda>
  hkc_jit hkc_history_hooks hkc_ids hkc_buffers hkc_base ${CMAKE_DL_LIBS})
# Before glibc 2.34, the hooks on aio find their functions only if librt is loaded with libhkc.
target_link_libraries(hkc_preload PRIVATE -Wl,--push-state,--no-as-needed rt -Wl,--pop-state)
# Bound at load: lazy binding takes the loader's lock, which a stopped thread may hold.
target_link_options(hkc_preload PRIVATE
  -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,-z,now -Wl,-z,defs -Wl,-z,nodelete -Wl,-z,noexecstack
  -Wl,-Bsymbolic-functions -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Every process of a job loads it, and most of that time goes to page faults.
target_link_options(hkc_preload PRIVATE -Wl,--as-needed -Wl,-T,${CMAKE_CURRENT_SOURCE_DIR}/start_order.ld)
set_property(TARGET hkc_preload APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/start_order.ld)
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,--fatal-warnings,-z,pack-relative-relocs)
check_c_source_compiles("#include <features.h>
  _Static_assert(__GLIBC_PREREQ(2, 36), \"its loader reads them\");
  int main(void) { return 0; }" HKC_HAS_PACKED_RELOCATIONS)
if(HKC_HAS_PACKED_RELOCATIONS)
  target_link_options(hkc_preload PRIVATE -Wl,-z,pack-relative-relocs)
endif()
# Some of its files must not see the declarations of what they define, so only these folders are units.
set_target_properties(hkc_preload PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(group files children ids self)
  file(GLOB grouped libc/${group}/*.cpp)
  set_source_files_properties(${grouped} PROPERTIES UNITY_GROUP ${group})
endforeach()
hkc_compile_apart(libc/files/streams.cpp libc/ids/locks.cpp)
# The hooks of hook.h have other types than libc's declarations.
target_compile_options(hkc_preload PRIVATE -fno-lto)
