edgewise_library(encodings
  SOURCES encodings.cc
  USES edgewise_base
  PRIVATELY_USES edgewise_data deps::json)
