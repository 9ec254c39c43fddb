edgewise_library(passes
  SOURCES attention.cc expand.cc fuse.cc pipeline.cc port_layouts.cc recognise.cc rewriter.cc share.cc views.cc
  USES edgewise_ops)
