edgewise_library(program SOURCES step.cc weight.cc USES edgewise_base)
