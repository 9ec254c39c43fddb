edgewise_headers(opencl CL/cl.h KhronosGroup/OpenCL-Headers v2023.02.06 .)

# The execute-only library takes the first of these alone.
file(GLOB sources CONFIGURE_DEPENDS *.cc driver/*.cc kernels/*.cc)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/runtime.cc)
edgewise_library(opencl
  SOURCES ${sources}
  USES edgewise_program edgewise_ops deps::opencl)
edgewise_library(opencl_planning SOURCES runtime.cc USES edgewise_opencl edgewise_plan)

# Each file in cl/ becomes a row of a table: its name without the extension, and its text.
file(GLOB files CONFIGURE_DEPENDS cl/*)
set(rows "")
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND rows "{\"${name}\", R\"cl(${text})cl\"},\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
file(CONFIGURE OUTPUT sources.inc CONTENT "@rows@" @ONLY)
target_include_directories(edgewise_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
