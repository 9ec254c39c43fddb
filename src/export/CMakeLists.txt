file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
edgewise_library(targets
  SOURCES ${sources}
  USES edgewise_onnx edgewise_ops
  PRIVATELY_USES edgewise_coreml edgewise_passes edgewise_plan deps::json)
