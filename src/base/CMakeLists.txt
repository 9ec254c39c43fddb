edgewise_library(base
  SOURCES attributes.cc checksum.cc dtype.cc file.cc layout.cc loop_nest.cc pages.cc shape.cc
          strided_copy.cc tensor.cc thread_pool.cc
  USES deps::fmt Threads::Threads
  PRIVATELY_USES deps::xxhash)
edgewise_x86_source(edgewise_base checksum_avx2.cc -mavx2)
target_include_directories(edgewise_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
