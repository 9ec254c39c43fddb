edgewise_library(graph SOURCES graph.cc print.cc verify.cc USES edgewise_base)
