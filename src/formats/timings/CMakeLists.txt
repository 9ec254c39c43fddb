edgewise_library(timings USES edgewise_base PRIVATELY_USES edgewise_data deps::json)
