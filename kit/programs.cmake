# How the GPU kit's CUDA programs are built. The target kit_programs has them all.
include_guard(GLOBAL)
set(HKC_KIT_ARCHITECTURES 90 CACHE STRING "The GPUs that the kit is compiled for; make gpu-kit sets this")
add_custom_target(kit_programs)

# hkc_kit_program(PATH SOURCES file... [FLAGS flag...]): build/kit/gpu/PATH with nvcc's static runtime, and
# build/kit/rehearsal/PATH, from the same objects, with the shared one that softgpu needs. FLAGS are as for
# hkc_cuda_program, and what they say of sm_80 goes for each of the kit's architectures.
function(hkc_kit_program path)
  cmake_parse_arguments(ARG "" "" "SOURCES;FLAGS" ${ARGN})
  set(flags)
  set(libraries)
  string(REPLACE "-gencode;" "-gencode=" given "${ARG_FLAGS}")
  foreach(flag ${given})
    string(REPLACE "-arch=sm_80" "-gencode=arch=compute_80,code=[sm_80,compute_80]" flag ${flag})
    if(flag MATCHES "^-l")
      list(APPEND libraries ${flag})
    elseif(flag MATCHES "_80")
      foreach(architecture ${HKC_KIT_ARCHITECTURES})
        string(REPLACE "_80" "_${architecture}" for_one ${flag})
        list(APPEND flags ${for_one})
      endforeach()
    else()
      list(APPEND flags ${flag})
    endif()
  endforeach()

  set(nvcc ${HKC_NVCC} -std=c++17 -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR} ${flags})
  string(MAKE_C_IDENTIFIER kit_${path} name)
  set(objects)
  foreach(source ${ARG_SOURCES})
    get_filename_component(stem ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_${stem}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${nvcc} -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -MD -MF ${object}.d -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  set(trees gpu rehearsal)
  set(runtimes static shared)
  set(programs)
  foreach(tree runtime IN ZIP_LISTS trees runtimes)
    set(program ${PROJECT_BINARY_DIR}/kit/${tree}/${path})
    get_filename_component(folder ${program} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
      OUTPUT ${program}
      COMMAND ${nvcc} ${objects} ${libraries} -cudart ${runtime} -Xlinker=${HKC_WEAK_SEARCH_PATH},--strip-all
              -lpthread -ldl -o ${program}
      DEPENDS ${objects}
      VERBATIM)
    list(APPEND programs ${program})
  endforeach()
  add_custom_target(${name} DEPENDS ${programs})
  add_dependencies(kit_programs ${name})
endfunction()
