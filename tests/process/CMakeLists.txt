# The program under test knows nothing of hkc. One binary holds every case, to keep the build short.
file(GLOB cases CONFIGURE_DEPENDS subject/*.cpp)
add_executable(process_subject ${cases})
target_link_libraries(process_subject PRIVATE Threads::Threads rt ${CMAKE_DL_LIBS})
target_compile_options(process_subject PRIVATE -O1 -fopenmp)
target_link_options(process_subject PRIVATE -fopenmp -rdynamic)
add_library(process_plugin MODULE plugin/plugin.cpp)
set_target_properties(process_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
add_dependencies(process_subject process_plugin)

add_executable(process_machine machine/main.cpp ../support/seccomp.cpp)
target_link_libraries(process_machine PRIVATE hkc_base Threads::Threads util)

set_target_properties(process_subject process_machine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
foreach(sanitizer address static_address thread)
  string(REPLACE static_ "" kind ${sanitizer})
  add_executable(sanitized_${sanitizer} sanitized/main.c)
  target_compile_options(sanitized_${sanitizer} PRIVATE -fsanitize=${kind})
  target_link_libraries(sanitized_${sanitizer} PRIVATE -fsanitize=${kind} Threads::Threads)
  set_target_properties(sanitized_${sanitizer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endforeach()
target_link_options(sanitized_static_address PRIVATE -static-libasan)

hkc_test(process_test USES hkc_host NEEDS sanitized_address sanitized_static_address sanitized_thread
  process_subject process_machine hkc_preload hkc-restart hkc)
