edgewise_library(graph USES edgewise_ops)
