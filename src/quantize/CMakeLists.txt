file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
edgewise_library(quantize
  SOURCES ${sources}
  USES edgewise_encodings edgewise_exec edgewise_frontend edgewise_onnx_export
  PRIVATELY_USES edgewise_legalize edgewise_plan deps::json)
# These loop over every weight or activation, and rely on the compiler to vectorize.
set_property(SOURCE equalization.cc ranges.cc rounding.cc decoder/rounding.cc
             PROPERTY COMPILE_OPTIONS -ftree-vectorize)
