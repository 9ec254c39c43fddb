edgewise_library(compiler
  USES edgewise_base
  PRIVATELY_USES edgewise_container edgewise_data edgewise_decoder_folder edgewise_export
                 edgewise_frontend edgewise_legalize edgewise_quantize edgewise_report
                 edgewise_runtimes edgewise_timings edgewise_tokenizer deps::json)
