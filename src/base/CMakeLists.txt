file(GLOB sources CONFIGURE_DEPENDS *.cc platform/*.cc)
list(FILTER sources EXCLUDE REGEX "_avx2.cc$")
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "_posix.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "_windows.cc$")
endif()
edgewise_library(base
  SOURCES ${sources}
  USES deps::fmt Threads::Threads
  PRIVATELY_USES deps::xxhash ${CMAKE_DL_LIBS})
edgewise_x86_source(edgewise_base checksum_avx2.cc -mavx2)
target_include_directories(edgewise_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
