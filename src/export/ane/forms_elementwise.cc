// Elementwise nodes work in any frame, so they offer those of their neighbours.
#include "export/ane/form.h"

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

Var write_binary(Mil& mil, OpKind op, Var x, Var y) {
  if (has_trait(op, kCompares)) return mil.cast(mil.compare(mil_name(op), x, y), DType::kFloat16);
  if (op == Op::kPRelu) return write_prelu(mil, x, y);
  if (op == Op::kDiv && !is_float(mil.dtype(x))) return write_integer_quotient(mil, x, y);
  // The sign that MIL's own mod gives is not documented.
  if (op == Op::kMod)
    return mil.binary("sub", x, mil.binary("mul", mil.binary("floor_div", x, y), y));
  return mil.binary(mil_name(op), x, y);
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
  if (node.op == Op::kCopy) return x[0];
  if (node.op == Op::kCast) return write_cast(mil, x[0], from, to);
  if (node.op == Op::kWhere) return mil.select(x[0], x[1], x[2]);
  if (node.op == Op::kQuantize) return write_quantize(mil, x[0], affine_of(node.op), to);
  if (node.op == Op::kDequantize) return write_dequantize(mil, x[0], affine_of(node.op));
  if (x.size() == 1) return mil.activate(x[0], node.op.get<Activation>());
  return mil.activate(write_binary(mil, node.op.kind(), x[0], x[1]), node.op.activation());
}

}  // namespace

Forms elementwise_forms(const Site& site) {
  const Node& node = site.node;
  if (!node.op.has(kElementwise) && node.op != Op::kCopy) return {};
  const DType from = site.graph.type(node.inputs[0]).dtype;
  const DType to = site.graph.type(node.outputs[0]).dtype;
  std::vector<Frame> frames = site.frames;
  add_once(frames, plain_frame(site.output()));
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
