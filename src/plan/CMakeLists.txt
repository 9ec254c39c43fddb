edgewise_library(plan SOURCES arena.cc memory.cc pbqp.cc USES edgewise_program edgewise_ops)
