edgewise_library(ops
  SOURCES activation.cc builder.cc elementwise.cc interpret.cc movement.cc op.cc pool.cc product.cc
          quantized.cc resize.cc rows.cc view.cc window.cc
  USES edgewise_graph)
edgewise_exact_floats(quantized.cc)
