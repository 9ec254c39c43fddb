edgewise_library(onnx
  SOURCES einsum.cc export.cc export_elementwise.cc export_product.cc export_view.cc exporter.cc
          import.cc lower_attention.cc lower_elementwise.cc lower_index.cc
          lower_integer.cc lower_product.cc lower_quantized.cc lower_reduce.cc lower_shape.cc
          lower_spatial.cc lowering.cc model.cc model_builder.cc model_writer.cc
          quantized.cc tensor_reader.cc
  USES edgewise_ops
  PRIVATELY_USES deps::protozero)
