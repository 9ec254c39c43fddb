edgewise_library(data USES edgewise_base)
