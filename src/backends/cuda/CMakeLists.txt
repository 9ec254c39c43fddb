# Nothing here needs CUDA to build. The first-use check runs the CPU's kernels.
file(GLOB sources CONFIGURE_DEPENDS *.cc driver/*.cc kernels/*.cc)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/runtime.cc)
edgewise_library(cuda SOURCES ${sources} USES edgewise_gpus edgewise_cpu)
target_compile_definitions(edgewise_cuda PRIVATE EDGEWISE_CUDA=$<BOOL:${EDGEWISE_CUDA}>)
edgewise_library(cuda_planning SOURCES runtime.cc USES edgewise_cuda edgewise_gpus_planning)
edgewise_kernel_sources(edgewise_cuda cu)
