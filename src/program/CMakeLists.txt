file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(program SOURCES ${sources} USES edgewise_ops)
