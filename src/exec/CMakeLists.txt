file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(exec SOURCES ${sources} USES edgewise_program)
