// Elementwise nodes work in any frame, so they offer those of their neighbours.
#include "export/ane/form.h"
#include "ops/op.h"
#include "ops/quantized.h"

namespace edgewise::ane {
namespace {

Var write_prelu(Mil& mil, Var x, Var slope) {
  const Shape shape = mil.shape(x);
  if (mil.known(slope) && shape.size() == 4 && mil.shape(slope) == Shape{1, shape[1], 1, 1}) {
    return mil.add("prelu", {{"x", x}, {"alpha", mil.reshape(slope, {shape[1]})}}, {}, mil.type(x));
  }
  const Var below = mil.binary("mul", mil.with_scalar("minimum", x, 0), slope);
  return mil.binary("add", mil.unary("relu", x), below);
}

/// ONNX rounds a quotient of integers towards zero.
Var write_integer_quotient(Mil& mil, Var x, Var y) {
  const Var size = mil.binary("floor_div", mil.unary("abs", x), mil.unary("abs", y));
  return mil.binary("mul", size, mil.binary("mul", mil.unary("sign", x), mil.unary("sign", y)));
}

Var write_binary(Mil& mil, std::string_view op, Var x, Var y) {
  using Names = std::map<std::string_view, std::string_view>;
  static const Names comparisons = {
      {"Equal", "equal"}, {"Less", "less"}, {"LessOrEqual", "less_equal"}};
  static const Names arithmetic = {{"Add", "add"},      {"Sub", "sub"}, {"Mul", "mul"},
                                   {"Div", "real_div"}, {"Pow", "pow"}, {"Max", "maximum"},
                                   {"Min", "minimum"}};
  if (comparisons.contains(op)) {
    return mil.cast(mil.compare(comparisons.at(op), x, y), DType::kFloat16);
  }
  if (op == "PRelu") return write_prelu(mil, x, y);
  if (op == "Div" && !is_float(mil.dtype(x))) return write_integer_quotient(mil, x, y);
  // The sign that MIL's own mod gives is not documented.
  if (op == "Mod") return mil.binary("sub", x, mil.binary("mul", mil.binary("floor_div", x, y), y));
  return mil.binary(arithmetic.at(op), x, y);
}

Var write_cast(Mil& mil, Var x, DType from, DType to) {
  if (to == DType::kBool) x = mil.compare("not_equal", x, mil.scalar(mil.dtype(x), 0));
  // ONNX rounds towards zero, and MIL does not say how it rounds.
  if (is_float(from) && !is_float(to) && to != DType::kBool) {
    x = mil.binary("mul", mil.unary("sign", x), mil.unary("floor", mil.unary("abs", x)));
  }
  return mil.cast(x, held_type(to));
}

Var write_quantize(Mil& mil, Var x, const Affine& affine, DType to) {
  return mil.add("quantize", {{"input", x}, {"zero_point", mil.scalar(to, affine.zero_point)}},
                 {{"scale", double{affine.scale}}, {"output_dtype", std::string(name_of(to))}},
                 {to, mil.shape(x)});
}

Var write_dequantize(Mil& mil, Var x, const Affine& affine) {
  if (is_float(mil.dtype(x))) {
    return mil.with_scalar("mul", mil.with_scalar("sub", x, affine.zero_point), affine.scale);
  }
  return mil.add("dequantize",
                 {{"input", x}, {"zero_point", mil.scalar(mil.dtype(x), affine.zero_point)}},
                 {{"scale", double{affine.scale}}}, {DType::kFloat16, mil.shape(x)});
}

Var write_node(Mil& mil, const Node& node, DType from, DType to, Vars x) {
  if (node.op == "View" || node.op == "Copy") return x[0];
  if (node.op == "Cast") return write_cast(mil, x[0], from, to);
  if (node.op == "Where") return mil.select(x[0], x[1], x[2]);
  if (node.op == "Quantize") return write_quantize(mil, x[0], Affine::of(node.attributes), to);
  if (node.op == "Dequantize") return write_dequantize(mil, x[0], Affine::of(node.attributes));
  if (x.size() == 1) return mil.activate(x[0], Activation::of(node.op, node.attributes));
  return mil.activate(write_binary(mil, node.op, x[0], x[1]),
                      Activation::fused_in(node.attributes));
}

}  // namespace

Forms elementwise_forms(const Site& site) {
  const Node& node = site.node;
  if (find_op(node.op).axes != AxisRule::kElementwise && node.op != "View" && node.op != "Copy") {
    return {};
  }
  const DType from = site.graph.type(node.inputs[0]).dtype;
  const DType to = site.graph.type(node.outputs[0]).dtype;
  std::vector<Frame> frames = site.frames;
  add_once(frames, Frame::of(site.output()));
  Forms forms;
  forms.reserve(frames.size());
  for (const Frame& frame : frames) {
    forms.push_back({std::vector<Need>(node.inputs.size(), {frame, true}), frame,
                     [&node, from, to, shape = frame.shape](Mil& mil, Vars inputs) {
                       return mil.expand(write_node(mil, node, from, to, inputs), shape);
                     }});
  }
  return forms;
}

}  // namespace edgewise::ane
