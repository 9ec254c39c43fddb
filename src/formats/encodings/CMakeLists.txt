edgewise_library(encodings USES edgewise_base PRIVATELY_USES edgewise_data deps::json)
