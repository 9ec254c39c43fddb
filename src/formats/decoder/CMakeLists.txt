edgewise_library(decoder_folder USES edgewise_onnx PRIVATELY_USES deps::json)
