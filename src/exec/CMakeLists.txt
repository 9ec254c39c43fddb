edgewise_library(exec USES edgewise_program)
