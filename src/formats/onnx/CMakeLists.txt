file(GLOB sources CONFIGURE_DEPENDS *.cc)
edgewise_library(onnx
  SOURCES ${sources}
  USES edgewise_base
  PRIVATELY_USES deps::protozero)
