file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
edgewise_library(legalize SOURCES ${sources} USES edgewise_passes)
