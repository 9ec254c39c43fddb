edgewise_library(compiler
  USES edgewise_base
  PRIVATELY_USES edgewise_container edgewise_data edgewise_export edgewise_frontend edgewise_legalize
                 edgewise_quantize edgewise_report edgewise_runtimes edgewise_timings deps::json)
