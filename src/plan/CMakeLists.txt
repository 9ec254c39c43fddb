file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(plan
  SOURCES ${sources}
  USES edgewise_exec edgewise_passes)
