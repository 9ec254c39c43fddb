add_executable(fma_peak fma_peak.cc)
target_link_libraries(fma_peak PRIVATE edgewise_cpu)

add_executable(gpu_race gpu_race.cc naive_kernels.cc)
target_link_libraries(gpu_race PRIVATE
  edgewise_cpu edgewise_frontend edgewise_runtimes edgewise_legalize)
find_library(clblast_LIBRARY clblast)
find_path(clblast_INCLUDE_DIR clblast_c.h)
if(clblast_LIBRARY AND clblast_INCLUDE_DIR)
  target_compile_definitions(gpu_race PRIVATE EDGEWISE_CLBLAST)
  target_include_directories(gpu_race PRIVATE ${clblast_INCLUDE_DIR})
  target_link_libraries(gpu_race PRIVATE ${clblast_LIBRARY})
endif()
