# What `make install` and `make package` put where. An installed tree has the layout of the build folder.

# hkc_install_target(TARGET): installs a program or a shared library that is built into bin, lib or libexec.
function(hkc_install_target target)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    get_target_property(folder ${target} RUNTIME_OUTPUT_DIRECTORY)
  elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
    get_target_property(folder ${target} LIBRARY_OUTPUT_DIRECTORY)
  else()
    return()
  endif()
  file(RELATIVE_PATH folder ${PROJECT_BINARY_DIR} ${folder})
  if(NOT folder MATCHES "^(bin|lib|libexec)(/|$)")
    return()
  endif()
  # conda's compilers add a search path into the checkout.
  set_target_properties(${target} PROPERTIES INSTALL_REMOVE_ENVIRONMENT_RPATH ON)
  install(TARGETS ${target} DESTINATION ${folder})
  get_target_property(search_path ${target} INSTALL_RPATH)
  if(NOT search_path)
    install(CODE "file(RPATH_REMOVE FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>\")")
  endif()
endfunction()

get_target_property(parts product MANUALLY_ADDED_DEPENDENCIES)
foreach(target ${parts})
  hkc_install_target(${target})
endforeach()

# Each command prints its own man page and completion.
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share}/man/man1 ${share}/bash-completion/completions)
set(descriptions)
foreach(command hkc hkc-restart hkc-ptx)
  set(page ${share}/man/man1/${command}.1)
  set(completion ${share}/bash-completion/completions/${command})
  add_custom_command(
    OUTPUT ${page} ${completion}
    COMMAND ${command} --print-manual > ${page}
    COMMAND ${command} --print-completion > ${completion}
    DEPENDS ${command}
    VERBATIM)
  list(APPEND descriptions ${page} ${completion})
endforeach()
add_custom_target(manuals ALL DEPENDS ${descriptions})
add_dependencies(product manuals)

configure_file(packaging/modulefile ${share}/modulefiles/hkc/${PROJECT_VERSION} @ONLY)

# Others must be able to read what root installs, whatever root's umask is.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
foreach(folder include share lib/pkgconfig lib/cmake)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/${folder}/ DESTINATION ${folder} OPTIONAL
          REGEX "/(CMakeFiles|CTestTestfile.cmake|cmake_install.cmake)$" EXCLUDE)
endforeach()
# Parity loads ISA-L on demand, and few clusters have it.
find_library(HKC_ISAL_SHARED libisal.so.2)
if(HKC_ISAL_SHARED)
  file(REAL_PATH ${HKC_ISAL_SHARED} isal)
  install(PROGRAMS ${isal} DESTINATION lib/hkc RENAME libisal.so.2)
else()
  hkc_leave_out("its copy of ISA-L, which parity needs" "libisal.so.2 was not found"
                "install ISA-L's shared library, or build with DEPS=conda")
endif()
# Laid out as in the checkout, so that the pages' links to each other hold.
install(DIRECTORY docs DESTINATION share/doc/hkc)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/hkc)

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Transparent checkpoint and restart for CUDA programs")
set(CPACK_PACKAGE_DESCRIPTION "Saves an unmodified CUDA program, even in the middle of a kernel, and restarts it later.")
set(CPACK_PACKAGE_VENDOR hkc)
set(CPACK_PACKAGE_CONTACT hkc)
set(CPACK_PACKAGE_FILE_NAME hkc-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
