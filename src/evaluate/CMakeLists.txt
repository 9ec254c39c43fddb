edgewise_library(evaluate
  USES edgewise_base
  PRIVATELY_USES edgewise_compiler edgewise_container edgewise_data edgewise_frontend
                 edgewise_report edgewise_runtimes deps::json)
