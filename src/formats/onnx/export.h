#pragma once

#include <string>

#include "graph/graph.h"

namespace edgewise::onnx {

/// The bytes of a standard ONNX model that computes what `graph` does, with the same inputs and
/// outputs. The graph may hold any float primitive, Quantize and Dequantize. Throws otherwise.
///
/// A float constant that has a Value::quantization is rounded, and written as integers and a
/// DequantizeLinear. Its integers are signed if all zero points are 0, or any is negative. The
/// scales of a product's weights and bias are one in all or one for each output channel, whatever
/// their axis says.
std::string export_model(const Graph& graph);

}  // namespace edgewise::onnx
