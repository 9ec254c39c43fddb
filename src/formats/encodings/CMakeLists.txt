edgewise_library(encodings
  SOURCES reader.cc writer.cc
  USES edgewise_base
  PRIVATELY_USES edgewise_data deps::json)
