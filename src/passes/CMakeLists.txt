edgewise_library(passes USES edgewise_graph)
