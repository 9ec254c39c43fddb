edgewise_library(onnx USES edgewise_base PRIVATELY_USES deps::protozero)
