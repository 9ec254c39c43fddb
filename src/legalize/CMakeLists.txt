edgewise_library(legalize USES edgewise_passes)
