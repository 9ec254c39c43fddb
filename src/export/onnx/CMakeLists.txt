file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(onnx_export SOURCES ${sources} USES edgewise_graph edgewise_onnx)
