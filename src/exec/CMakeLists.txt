edgewise_library(exec SOURCES executor.cc timing.cc validate.cc USES edgewise_program edgewise_ops)
