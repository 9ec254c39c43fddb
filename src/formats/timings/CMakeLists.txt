file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(timings
  SOURCES ${sources}
  USES edgewise_base
  PRIVATELY_USES edgewise_data deps::json)
