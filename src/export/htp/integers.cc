// Integer primitives keep only the products of scales. Any scales with those products give the same
// integers, so a tensor whose scale nothing states gets 1.
#include <numeric>

#include "export/htp/rewrites.h"

#include "ops/elementwise.h"
#include "ops/index.h"
#include "passes/pipeline.h"

namespace edgewise::htp {
namespace {

ValueId dequantize(Builder& b, ValueId stored, const Affine& affine) {
  return is_float(b.dtype(stored)) ? stored : b.add(ops::Dequantize{affine}, {stored});
}

bool only_moves(const Node& node) { return node.op.is(Op::kView, Op::kMaxPool, Op::kConcat); }

/// What readers state of their integer operands. A layer states no scale, which shows as 0.
std::map<ValueId, Affine> stated_scales(const Graph& graph) {
  std::map<ValueId, Affine> scales;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    if (const auto* layer = node.op.as<ops::QConvolution>()) {
      scales.emplace(node.inputs[0], Affine{0, layer->padding});
      if (node.inputs.size() > qweighted::kResidual) scales[node.inputs.back()] = layer->residual;
    } else if (const auto* binary = node.op.as<ops::QBinary>()) {
      scales[node.inputs[0]] = binary->first;
      scales[node.inputs[1]] = binary->second;
    } else if (const auto* mean = node.op.as<ops::QReduceMean>()) {
      scales[node.inputs[0]] = mean->affine;
    } else if (node.op == Op::kDequantize) {
      scales[node.inputs[0]] = affine_of(node.op);
    } else if (only_moves(node) && scales.contains(node.outputs[0])) {
      for (const ValueId x : node.inputs) scales.emplace(x, scales.at(node.outputs[0]));
    }
  }
  return scales;
}

/// The affine with which `stored` was made, if a Quantize made it.
Affine made_with(const Graph& graph, ValueId stored) {
  const Node* node = graph.producer(stored);
  if (node != nullptr && only_moves(*node)) return made_with(graph, node->inputs[0]);
  return node != nullptr && node->op == Op::kQuantize ? affine_of(node->op) : Affine{};
}

/// Ends an integer primitive whose real result is `y`. `stated` is the scale that a reader gives
/// it.
ValueId end_in(Builder& b, const OutputStage& stage, ValueId y, float scale, float stated) {
  if (stage.to == DType::kFloat32) return y;
  // A reader's scale differs from the multiplier's reciprocal only by a rounding.
  if (std::abs(stated / scale - 1) < 1e-6) scale = stated;
  return b.add(ops::Quantize{{scale, stage.zero_point}, stage.to}, {y});
}

ValueId expand_layer(Rewriter& r, const Node& node, float stated) {
  using namespace qweighted;
  const auto& op = node.op.get<ops::QConvolution>();
  const Tensor *weights = r.known(node.inputs[kWeights]), *offsets = r.known(node.inputs[kOffsets]),
               *factors = r.known(node.inputs[kFactors]);
  require<UnsupportedError>(
      weights != nullptr && offsets != nullptr && factors != nullptr &&
          op.output.to != DType::kInt32,
      "node '{}': the HTP has no layer that gives int32 sums or takes computed integer weights",
      node.name());
  const bool rounds = op.output.to != DType::kFloat32,
             has_residual = node.inputs.size() > kResidual;
  const bool has_multipliers = rounds && factors->shape()[0] == 3;
  Activation f = op.activation;
  // Without multipliers, the result is in steps. It can have any scale that passes its activation.
  const bool is_free = rounds && !has_multipliers && !has_residual && (!f || f.kind == Op::kClip);
  const float gain = is_free ? stated : 1;
  f = {f.kind, f.alpha * gain, f.beta * gain};

  const Affine input{made_with(r.graph(), node.inputs[kInput]).scale, op.padding};
  const int64_t outputs = offsets->count(), length = weights->count() / outputs;
  const Tensor dense = weights->dense(), real({DType::kFloat32, dense.shape()}),
               bias({DType::kFloat32, {outputs}});
  for (int64_t i = 0; i < outputs; ++i) {
    const int8_t* filter = dense.data<int8_t>() + i * length;
    const double step = factors->get(i) * gain / input.scale;
    std::transform(filter, filter + length, real.data<float>() + i * length,
                   [step](int8_t weight) { return static_cast<float>(weight * step); });
    const int64_t shift = offsets->get_int(i) +
                          input.zero_point * std::accumulate(filter, filter + length, int64_t{0});
    bias.ref().set(
        i, (factors->get(outputs + i) + static_cast<double>(shift) * factors->get(i)) * gain);
  }
  std::vector<ValueId> inputs = {dequantize(r, node.inputs[kInput], input), r.constant(real),
                                 r.constant(bias)};
  if (has_residual) inputs.push_back(dequantize(r, node.inputs[kResidual], op.residual));
  const OpKind kind = op.kind == Op::kQLinear ? Op::kLinear : Op::kConv;
  const ValueId y = r.add(ops::Convolution{kind, op.geometry, f}, inputs);
  if (!has_multipliers) return end_in(r, op.output, y, gain, stated);

  Shape along(r.type(y).rank(), 1);
  along[1] = outputs;
  const ValueId multipliers = r.reshape(r.slice(node.inputs[kFactors], 0, 2, 1), along);
  const auto [least, most] = std::ranges::minmax(r.known(multipliers)->floats());
  if (least == most && least > 0)
    return end_in(r, op.output, y, static_cast<float>(1 / least), stated);
  const ValueId scaled = r.elementwise(Op::kMul, {y, r.with_scalar(Op::kMul, multipliers, stated)});
  return end_in(r, op.output, scaled, stated, stated);
}

/// A Gather from the table, which has an entry for each byte in the order of their values.
ValueId expand_lookup(Rewriter& r, const Node& node, const Affine& result) {
  const ValueId x = node.inputs[0];
  const DType to = r.dtype(node.outputs[0]);
  const int first = r.dtype(x) == DType::kInt8 ? INT8_MIN : 0;
  const ByteTable table = node.op.get<ops::Lookup>().table;
  std::vector<float> entries(table.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    const uint8_t byte = table[static_cast<uint8_t>(first + i)];
    const int level = to == DType::kInt8 && byte > INT8_MAX ? byte - UINT8_MAX - 1 : byte;
    entries[i] = result.scale * static_cast<float>(level - result.zero_point);
  }
  const Affine affine = made_with(r.graph(), x);
  const ValueId steps = r.with_scalar(Op::kDiv, dequantize(r, x, affine), affine.scale);
  const ValueId index =
      r.activate(r.with_scalar(Op::kAdd, steps, affine.zero_point - first), {Op::kRound});
  const ValueId indices = r.reshape(r.cast(index, DType::kInt32), {r.type(x).count()});
  const ValueId found = r.add(
      ops::Gather{0}, {r.constant(Tensor::of_floats({std::ssize(entries)}, entries)), indices});
  return r.add(ops::Quantize{result, to}, {r.reshape(found, r.shape(x))});
}

ValueId expand_integer_node(Rewriter& r, const Node& node, const Affine& stated) {
  const ValueId x = node.inputs[0];
  if (node.op == Op::kLookup) return expand_lookup(r, node, stated);
  if (const auto* mean = node.op.as<ops::QReduceMean>()) {
    const ValueId y = r.add(Op::kReduceMean, {dequantize(r, x, mean->affine)});
    return end_in(r, mean->output, y, 1 / mean->output.multiplier, stated.scale);
  }
  if (const auto* op = node.op.as<ops::QBinary>()) {
    const ValueId y =
        r.add(ops::Binary{op->kind == Op::kQAdd ? Op::kAdd : Op::kMul, op->activation},
              {dequantize(r, x, op->first), dequantize(r, node.inputs[1], op->second)});
    return end_in(r, op->output, y, 1 / op->output.multiplier, stated.scale);
  }
  return expand_layer(r, node, stated.scale);
}

/// The unsigned type of the same size, and how much more its values are.
std::pair<DType, int32_t> unsigned_form(DType dtype) {
  if (dtype == DType::kInt8) return {DType::kUint8, -INT8_MIN};
  if (dtype == DType::kInt16) return {DType::kUint16, -INT16_MIN};
  return {dtype, 0};
}

/// What `stored` stands for under `affine`.
ValueId real_values(Rewriter& r, ValueId stored, const Affine& affine) {
  const Node* node = r.graph().producer(stored);
  if (node == nullptr || (node->op != Op::kQuantize && !only_moves(*node)) || !(affine.scale > 0)) {
    return dequantize(r, stored, affine);
  }
  if (node->op == Op::kView) {
    return r.view(real_values(r, node->inputs[0], affine), r.shape(stored), view_of(node->op));
  }
  const auto [dtype, shift] = unsigned_form(r.dtype(stored));
  const Affine wanted{affine.scale, affine.zero_point + shift};
  if (node->op != Op::kQuantize) {
    std::vector<ValueId> inputs = node->inputs;
    for (ValueId& x : inputs) x = real_values(r, x, affine);
    return round_trip(r, r.add(node->op, inputs), wanted, dtype);
  }
  const Affine own = affine_of(node->op);
  if (own == affine && shift == 0) return dequantize(r, stored, affine);
  ValueId x = node->inputs[0];
  if (own != affine) {
    x = round_trip(r, x, {own.scale, own.zero_point + shift}, dtype);
    x = r.with_scalar(Op::kMul, x, double{affine.scale} / own.scale);
    x = r.with_scalar(Op::kAdd, x, double{affine.scale} * (own.zero_point - affine.zero_point));
  } else if (const Node* earlier = r.graph().producer(x, Op::kDequantize)) {
    if (r.dtype(earlier->inputs[0]) == dtype && affine_of(earlier->op) == wanted) return x;
  }
  return round_trip(r, x, wanted, dtype);
}

}  // namespace

ValueId round_trip(Builder& b, ValueId x, const Affine& affine, DType stored) {
  return dequantize(b, b.add(ops::Quantize{affine, stored}, {x}), affine);
}

Graph expand_integers(Graph graph) {
  const auto is_integer = [](const Node& node) {
    return node.op.has(kQuantized) && std::ranges::count(target().primitives, node.op.kind()) > 0;
  };
  if (std::ranges::none_of(graph.nodes, is_integer)) return graph;
  std::map<ValueId, Affine> scales = stated_scales(graph);
  const Rule rule = [&](Rewriter& r, const Node& node) -> Result {
    if (!is_integer(node)) return std::nullopt;
    const Affine& stated = scales[node.outputs[0]];
    return expand_integer_node(r, node, {stated.scale > 0 ? stated.scale : 1, stated.zero_point});
  };
  return canonicalize(rewrite(std::move(graph), std::array{rule}));
}

Result pair_quantizers(Rewriter& r, const Node& node) {
  if (node.op == Op::kDequantize) return real_values(r, node.inputs[0], affine_of(node.op));
  if (node.op != Op::kQuantize) return std::nullopt;

  // Rounding a second time in the same way changes nothing.
  const auto [root, view] = r.viewed(node.inputs[0]);
  const Node* earlier = r.graph().producer(root, Op::kDequantize);
  if (earlier == nullptr) return std::nullopt;
  const DType dtype = r.dtype(node.outputs[0]);
  const auto [stored, shift] = unsigned_form(dtype);
  const Affine own = affine_of(node.op);
  if (r.dtype(earlier->inputs[0]) != stored ||
      affine_of(earlier->op) != Affine{own.scale, own.zero_point + shift}) {
    return std::nullopt;
  }
  const ValueId same = shift == 0 ? earlier->inputs[0] : r.add(node.op, {root});
  return r.view(same, r.shape(node.outputs[0]), view);
}

}  // namespace edgewise::htp
