edgewise_library(plan
  SOURCES access.cc arena.cc choose.cc constants.cc lower.cc memory.cc pbqp.cc planner.cc units.cc
  USES edgewise_program edgewise_ops)
