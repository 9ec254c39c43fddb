add_subdirectory(onnx)

file(GLOB sources CONFIGURE_DEPENDS *.cc advice/*.cc ane/*.cc htp/*.cc)
edgewise_library(export
  SOURCES ${sources}
  USES edgewise_frontend edgewise_onnx_export
  PRIVATELY_USES edgewise_coreml edgewise_legalize edgewise_plan deps::json)
