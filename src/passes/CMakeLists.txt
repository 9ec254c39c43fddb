file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(passes
  SOURCES ${sources}
  USES edgewise_graph)
