file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(data SOURCES ${sources} USES edgewise_base)
