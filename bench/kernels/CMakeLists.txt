add_executable(fma_peak fma_peak.cc)
target_link_libraries(fma_peak PRIVATE edgewise_cpu)
