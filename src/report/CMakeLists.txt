edgewise_library(report
  SOURCES plan_table.cc statistics.cc table.cc
  USES edgewise_base
  PRIVATELY_USES deps::json)
