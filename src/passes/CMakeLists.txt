edgewise_library(passes
  SOURCES attention.cc bytes.cc expand.cc fuse.cc integer.cc pipeline.cc port_layouts.cc
          recognise.cc rewriter.cc share.cc views.cc weight_grid.cc
  USES edgewise_ops)
