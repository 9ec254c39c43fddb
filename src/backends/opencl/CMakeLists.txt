edgewise_headers(opencl CL/cl.h KhronosGroup/OpenCL-Headers v2023.02.06 .)

# The execute-only library takes the first of these alone.
file(GLOB sources CONFIGURE_DEPENDS *.cc driver/*.cc kernels/*.cc)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/runtime.cc)
edgewise_library(opencl
  SOURCES ${sources}
  USES edgewise_gpus deps::opencl)
edgewise_library(opencl_planning SOURCES runtime.cc USES edgewise_opencl edgewise_gpus_planning)
edgewise_kernel_sources(edgewise_opencl cl)
