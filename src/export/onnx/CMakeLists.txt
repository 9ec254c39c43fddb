file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(onnx_export SOURCES ${sources} USES edgewise_legalize edgewise_onnx)
