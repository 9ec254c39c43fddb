# Adds the runtime in `folder`, whose code is in the namespace of that name. It has two libraries:
# edgewise_<folder> defines driver() and runs plans, and edgewise_<folder>_planning defines
# make_runtime() and is absent from the execute-only library. Unless the folder has a CMakeLists.txt
# of its own, the second is runtime.cc and the first is all else.
macro(edgewise_runtime folder)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  else()
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
    list(FILTER sources EXCLUDE REGEX "/runtime\\.cc$")
    edgewise_library(${folder} SOURCES ${sources} USES edgewise_program)
    edgewise_library(${folder}_planning SOURCES ${folder}/runtime.cc USES edgewise_${folder} edgewise_plan edgewise_cpu)
  endif()
  target_link_libraries(edgewise_drivers PUBLIC edgewise_${folder})
  target_link_libraries(edgewise_runtimes PUBLIC edgewise_${folder}_planning)
  string(APPEND runtimes "RUNTIME(${folder})")
endmacro()

add_subdirectory(cpu)
add_subdirectory(gpus)
edgewise_library(drivers SOURCES drivers.cc USES edgewise_cpu)
edgewise_library(runtimes SOURCES runtimes.cc USES edgewise_drivers edgewise_plan)

# The runtimes beside the CPU, in the order in which 'auto' tries them.
edgewise_runtime(opencl)
edgewise_runtime(qnn)
edgewise_runtime(cuda)

set_property(SOURCE drivers.cc runtimes.cc PROPERTY COMPILE_DEFINITIONS "EDGEWISE_RUNTIMES=${runtimes}")
