edgewise_library(plan USES edgewise_exec edgewise_passes)
