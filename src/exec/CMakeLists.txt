edgewise_library(exec SOURCES executor.cc validate.cc USES edgewise_program edgewise_ops)
