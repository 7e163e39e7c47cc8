# The guide calls nvcc and mpicc by name, and gets the build's.
include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
get_filename_component(nvcc_folder ${HKC_NVCC} DIRECTORY)
set(changes PATH=path_list_prepend:${nvcc_folder} PYTHONPATH=set:${PROJECT_BINARY_DIR}/share/hkc/python
    "NVCC_PREPEND_FLAGS=set:-ccbin ${CMAKE_CXX_COMPILER} -Xlinker=${HKC_WEAK_SEARCH_PATH}"
    TEST_BUILD=set:${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=set:1 "TEST_AVAILABLE=string_append: gpu")
if(TARGET dep::mpi)
  if(HKC_MPICC MATCHES "^(.*/\\.deps/open-mpi/bin)/mpicc$")
    list(APPEND changes PATH=path_list_prepend:${CMAKE_MATCH_1} OMPI_CC=set:${CMAKE_C_COMPILER})
  endif()
  list(APPEND changes "TEST_AVAILABLE=string_append: mpi"
       OMPI_ALLOW_RUN_AS_ROOT=set:1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=set:1 OMPI_MCA_rmaps_base_oversubscribe=set:1
       PRTE_MCA_rmaps_default_mapping_policy=set::oversubscribe OMPI_MCA_pml=set:ob1 OMPI_MCA_btl=set:self,vader)
endif()

foreach(suite Text Commands)
  add_test(NAME Manual.${suite} COMMAND ${HKC_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py ${suite})
  set_tests_properties(Manual.${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT_MODIFICATION "${changes}")
endforeach()
