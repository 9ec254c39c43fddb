// Integer primitives keep only the products of scales. Any scales with those products give the same
// integers, so a tensor whose scale nothing states gets 1.
#include <cmath>
#include <map>
#include <numeric>

#include "export/htp/rewrites.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/index.h"

namespace edgewise::htp {
namespace {

using rules::Result;

bool only_moves(const Node& node) { return node.op.is(Op::kView, Op::kMaxPool, Op::kConcat); }

/// What readers state of their integer operands. A product states no scale, which shows as 0.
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

class IntegerNode {
 public:
  IntegerNode(Rewriter& r, const Node& node, std::optional<float> scale)
      : r_(r), node_(node), scale_(scale) {}

  ValueId expand() {
    if (const auto* layer = node_.op.as<ops::QConvolution>()) return product(*layer);
    if (const auto* mean = node_.op.as<ops::QReduceMean>()) {
      return end(r_.add(Op::kReduceMean, {operand(0, mean->affine)}), mean->output,
                 1 / mean->output.multiplier);
    }
    const auto& op = node_.op.get<ops::QBinary>();
    const ops::Binary real{op.kind == Op::kQAdd ? Op::kAdd : Op::kMul, op.activation};
    return end(r_.add(real, {operand(0, op.first), operand(1, op.second)}), op.output,
               1 / op.output.multiplier);
  }

 private:
  ValueId operand(size_t i, const Affine& affine) {
    const ValueId x = node_.inputs[i];
    return is_float(r_.dtype(x)) ? x : dequantize(r_, x, affine);
  }

  ValueId end(ValueId y, const OutputStage& stage, float scale) {
    if (stage.to == DType::kFloat32) return y;
    // A reader's scale differs from the multiplier's reciprocal only by a rounding.
    if (scale_ && std::abs(*scale_ / scale - 1) < 1e-6) scale = *scale_;
    return r_.add(ops::Quantize{{scale, stage.zero_point}, stage.to}, {y});
  }

  /// `values` has one for each index along axis 1.
  ValueId per_channel(ValueId values, const Shape& shape) {
    Shape along(shape.size(), 1);
    along[1] = shape[1];
    return r_.broadcast(r_.reshape(values, along), shape);
  }

  /// The integer weights, each filter times its step.
  ValueId real_weights(const Tensor& integers, const Floats& steps) {
    const Tensor stored = integers.dense(), real({DType::kFloat32, integers.shape()});
    const int64_t length = stored.count() / std::ssize(steps);
    for (int64_t i = 0, count = stored.count(); i < count; ++i) {
      real.data<float>()[i] = static_cast<float>(stored.data<int8_t>()[i] * steps[i / length]);
    }
    return r_.constant(real);
  }

  ValueId product(const ops::QConvolution& op) {
    using namespace qweighted;
    const Tensor *weights = r_.known(node_.inputs[kWeights]),
                 *offsets = r_.known(node_.inputs[kOffsets]),
                 *factors = r_.known(node_.inputs[kFactors]);
    require(weights != nullptr && offsets != nullptr && factors != nullptr &&
                op.output.to != DType::kInt32,
            "the HTP has no product that gives int32 sums or takes computed integer weights");
    const int64_t outputs = offsets->count();
    const bool has_multipliers = factors->shape()[0] == 3 && op.output.to != DType::kFloat32;
    Activation f = node_.op.activation();
    // Without multipliers, the result is in steps. It can have any scale that passes its
    // activation.
    const bool is_free = !has_multipliers && op.output.to != DType::kFloat32 &&
                         node_.inputs.size() <= kResidual && (!f || f.kind == Op::kClip);
    const float gain = is_free ? scale_.value_or(1) : 1;
    if (is_free) f = {f.kind, f.alpha * gain, f.beta * gain};

    const Affine input{made_with(r_.graph(), node_.inputs[kInput]).scale, op.padding};
    const Tensor dense = weights->dense(), bias({DType::kFloat32, {outputs}});
    const int64_t length = dense.count() / outputs;
    Floats steps(outputs);
    for (int64_t i = 0; i < outputs; ++i) {
      const int8_t* filter = dense.data<int8_t>() + i * length;
      const int64_t shift = offsets->get_int(i) +
                            input.zero_point * std::accumulate(filter, filter + length, int64_t{0});
      steps[i] = factors->get(i) * gain / input.scale;
      bias.ref().set(
          i, (factors->get(outputs + i) + static_cast<double>(shift) * factors->get(i)) * gain);
    }
    std::vector<ValueId> inputs = {dequantize(r_, node_.inputs[kInput], input),
                                   real_weights(dense, steps), r_.constant(bias)};
    if (node_.inputs.size() > kResidual) inputs.push_back(operand(kResidual, op.residual));
    const OpKind kind = op.kind == Op::kQLinear ? Op::kLinear : Op::kConv;
    const ValueId y = r_.add(ops::Convolution{kind, op.geometry, f}, inputs);
    if (!has_multipliers) return end(y, op.output, gain);

    const ValueId multipliers = r_.slice(node_.inputs[kFactors], 0, 2, 1);
    const auto [least, most] = std::ranges::minmax(r_.known(multipliers)->floats());
    if (least == most && least > 0) return end(y, op.output, static_cast<float>(1 / least));
    const float scale = scale_.value_or(1);
    return end(r_.add(Op::kMul,
                      {y, per_channel(r_.with_scalar(Op::kMul, multipliers, scale), r_.shape(y))}),
               op.output, scale);
  }

  Rewriter& r_;
  const Node& node_;

  std::optional<float> scale_;  ///< Of the result, if a reader states it.
};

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

ValueId dequantize(Builder& b, ValueId stored, const Affine& affine) {
  return b.add(ops::Dequantize{affine}, {stored});
}

ValueId round_trip(Builder& b, ValueId x, const Affine& affine, DType stored) {
  return dequantize(b, b.add(ops::Quantize{affine, stored}, {x}), affine);
}

Rule expand_integers(const Graph& graph) {
  return [scales = stated_scales(graph)](Rewriter& r, const Node& node) -> Result {
    if (!node.op.has(kQuantized)) return std::nullopt;
    const auto stated = scales.find(node.outputs[0]);
    const Affine result = stated != scales.end() ? stated->second : Affine{0};
    const auto scale = result.scale > 0 ? std::optional(result.scale) : std::nullopt;
    return in_context(fmt::format("node '{}'", std::string(node.name())), [&] {
      return node.op == Op::kLookup ? expand_lookup(r, node, {scale.value_or(1), result.zero_point})
                                    : IntegerNode(r, node, scale).expand();
    });
  };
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
