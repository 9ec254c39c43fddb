file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(frontend SOURCES ${sources} USES edgewise_graph edgewise_onnx)
