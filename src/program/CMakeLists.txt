edgewise_library(program USES edgewise_ops)
