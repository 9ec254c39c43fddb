edgewise_library(coreml USES edgewise_base PRIVATELY_USES deps::protozero)
