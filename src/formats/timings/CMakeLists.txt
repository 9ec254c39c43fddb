edgewise_library(timings
  SOURCES profile_json.cc tuning_cache.cc
  USES edgewise_program
  PRIVATELY_USES deps::json)
