# The execute-only library takes the first of these alone.
edgewise_library(qnn
  SOURCES context_cache.cc device.cc installation.cc library.cc loaded_step.cc
  USES edgewise_program edgewise_ops)
edgewise_library(qnn_planning
  SOURCES child.cc compiler.cc runtime.cc
  USES edgewise_qnn edgewise_plan edgewise_export
  PRIVATELY_USES deps::json)
