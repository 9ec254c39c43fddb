#pragma once

#include "export/onnx/frame.h"
#include "formats/onnx/model.h"
#include "graph/graph.h"

namespace edgewise::onnx {

/// The bytes of a standard ONNX model that computes what `graph` does, with the same inputs and
/// outputs. The graph may hold any float primitive, Quantize and Dequantize. Throws otherwise.
///
/// A float constant that has a Value::quantization is rounded, and written as integers and a
/// DequantizeLinear. Its integers are signed if all zero points are 0, or any is negative. The
/// scales of a layer's weights and bias are one in all or one for each output channel, whatever
/// their axis says.
std::string export_model(const Graph& graph);

/// How a node is written.
struct Form {
  /// Whole frames, one for each operand, or only for the first if the others are parameters. The
  /// operands of an elementwise node follow its result, whatever this says.
  std::vector<Need> inputs;
  /// A Linear is a convolution if this has more than two axes.
  Frame output;
  /// For a rowwise node, the axes along which its rows run. For Concat and Pad, which of the node's
  /// axes each of the frame's is.
  Dims axes;

  bool operator==(const Form&) const = default;
};

/// What the program that will read a model needs.
struct Dialect {
  size_t max_rank = kMaxRank;
  /// It is the compiler of an NPU. It moves the channels of convolutions and pools last, has an
  /// operator for GELU, wants a scale on both sides of every move, and unsigned operands.
  bool is_npu = false;
  /// By a node's first output. Other nodes take the form that suits their operands.
  std::map<ValueId, Form> forms;
};

std::vector<Declaration> declare(const Graph& graph, const std::vector<Port>& ports);

/// As export_model(), and not yet as bytes. It shares the graph's constants. A graph for an NPU
/// must come unfused and decomposed (legalize/decompose.h), since its forms name its values.
Model to_model(const Graph& source, const Dialect& dialect);

}  // namespace edgewise::onnx
