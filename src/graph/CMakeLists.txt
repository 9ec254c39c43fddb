file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(graph SOURCES ${sources} USES edgewise_ops)
