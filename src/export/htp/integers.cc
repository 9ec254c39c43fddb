// Integer primitives keep only the products of scales. Any scales with those products give the same
// integers, so a tensor whose scale nothing states gets 1.
#include <cmath>
#include <map>
#include <numeric>

#include "export/htp/rewrites.h"
#include "ops/convolution.h"

namespace edgewise::htp {
namespace {

using rules::Result;

bool only_moves(const Node& node) {
  return node.op == "View" || node.op == "MaxPool" || node.op == "Concat";
}

/// What readers state of their integer operands. A product states no scale, which shows as 0.
std::map<ValueId, Affine> stated_scales(const Graph& graph) {
  std::map<ValueId, Affine> scales;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const auto state = [&](size_t operand, const Affine::Keys& keys) {
      if (operand < node.inputs.size() && node.attributes.has(keys.scale)) {
        scales[node.inputs[operand]] = Affine::of(node.attributes, keys);
      }
    };
    if (qweighted::is(node.op)) {
      scales.emplace(node.inputs[0], Affine{0, qweighted::padding(node.attributes)});
    }
    if (node.op == "Dequantize" || is_integer_op(node.op)) {
      state(0, Affine::kFirst);
      state(qweighted::is(node.op) ? qweighted::kResidual : 1, Affine::kSecond);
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
  return node != nullptr && node->op == "Quantize" ? Affine::of(node->attributes) : Affine{};
}

class IntegerNode {
 public:
  IntegerNode(Rewriter& r, const Node& node, std::optional<float> scale)
      : r_(r), node_(node), ending_(Ending::of(node.attributes)), scale_(scale) {}

  ValueId expand() {
    if (qweighted::is(node_.op)) return product();
    Attributes attributes;
    Activation::fused_in(node_.attributes).fuse_into(attributes);
    std::vector<ValueId> inputs = {operand(0, Affine::kFirst)};
    if (node_.inputs.size() > 1) inputs.push_back(operand(1, Affine::kSecond));
    return end(r_.add(node_.op.substr(1), inputs, attributes), 1 / ending_.multiplier);
  }

 private:
  ValueId operand(size_t i, const Affine::Keys& keys) {
    const ValueId x = node_.inputs[i];
    return is_float(r_.dtype(x)) ? x : dequantize(r_, x, Affine::of(node_.attributes, keys));
  }

  ValueId end(ValueId y, float scale) {
    if (ending_.to == DType::kFloat32) return y;
    // A reader's scale differs from the multiplier's reciprocal only by a rounding.
    if (scale_ && std::abs(*scale_ / scale - 1) < 1e-6) scale = *scale_;
    return r_.add("Quantize", {y}, quantize_attributes({scale, ending_.zero_point}, ending_.to));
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

  ValueId product() {
    using namespace qweighted;
    const Tensor *weights = r_.known(node_.inputs[kWeights]),
                 *offsets = r_.known(node_.inputs[kOffsets]),
                 *factors = r_.known(node_.inputs[kFactors]);
    require(weights != nullptr && offsets != nullptr && factors != nullptr &&
                ending_.to != DType::kInt32,
            "the HTP has no product that gives int32 sums or takes computed integer weights");
    const int64_t outputs = offsets->count();
    const bool has_multipliers = factors->shape()[0] == 3 && ending_.to != DType::kFloat32;
    Activation f = Activation::fused_in(node_.attributes);
    // Without multipliers, the result is in steps. It can have any scale that passes its
    // activation.
    const bool is_free = !has_multipliers && ending_.to != DType::kFloat32 &&
                         node_.inputs.size() <= kResidual && (!f || f.op == "Clip");
    const float gain = is_free ? scale_.value_or(1) : 1;
    if (is_free) f = {f.op, f.alpha * gain, f.beta * gain};

    const Affine input{made_with(r_.graph(), node_.inputs[kInput]).scale,
                       qweighted::padding(node_.attributes)};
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
    if (node_.inputs.size() > kResidual) inputs.push_back(operand(kResidual, Affine::kSecond));
    Attributes attributes;
    write_window(weighted::window(node_.attributes, dense.shape()), attributes);
    if (node_.op == "QLinear") attributes = {};
    f.fuse_into(attributes);
    const ValueId y = r_.add(node_.op.substr(1), inputs, attributes);
    if (!has_multipliers) return end(y, gain);

    const ValueId multipliers = r_.slice(node_.inputs[kFactors], 0, 2, 1);
    const auto [least, most] = std::ranges::minmax(r_.known(multipliers)->floats());
    if (least == most && least > 0) return end(y, static_cast<float>(1 / least));
    const float scale = scale_.value_or(1);
    return end(
        r_.add("Mul", {y, per_channel(r_.with_scalar("Mul", multipliers, scale), r_.shape(y))}),
        scale);
  }

  Rewriter& r_;
  const Node& node_;
  Ending ending_;
  std::optional<float> scale_;  ///< Of the result, if a reader states it.
};

/// A Gather from the table, which has an entry for each byte in the order of their values.
ValueId expand_lookup(Rewriter& r, const Node& node, const Affine& result) {
  const ValueId x = node.inputs[0];
  const DType to = r.dtype(node.outputs[0]);
  const int first = r.dtype(x) == DType::kInt8 ? INT8_MIN : 0;
  const ByteTable table = table_of(node.attributes);
  std::vector<float> entries(table.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    const uint8_t byte = table[static_cast<uint8_t>(first + i)];
    const int level = to == DType::kInt8 && byte > INT8_MAX ? byte - UINT8_MAX - 1 : byte;
    entries[i] = result.scale * static_cast<float>(level - result.zero_point);
  }
  const Affine affine = made_with(r.graph(), x);
  const ValueId steps = r.with_scalar("Div", dequantize(r, x, affine), affine.scale);
  const ValueId index =
      r.activate(r.with_scalar("Add", steps, affine.zero_point - first), {"Round"});
  const ValueId indices = r.reshape(r.cast(index, DType::kInt32), {r.type(x).count()});
  const ValueId found =
      r.add("Gather", {r.constant(Tensor::of_floats({std::ssize(entries)}, entries)), indices},
            {{"axis", int64_t{0}}});
  return r.add("Quantize", {r.reshape(found, r.shape(x))}, quantize_attributes(result, to));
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
  if (node == nullptr || (node->op != "Quantize" && !only_moves(*node)) || !(affine.scale > 0)) {
    return dequantize(r, stored, affine);
  }
  if (node->op == "View") {
    return r.view(real_values(r, node->inputs[0], affine), r.shape(stored),
                  view_of(node->attributes));
  }
  const auto [dtype, shift] = unsigned_form(r.dtype(stored));
  const Affine wanted{affine.scale, affine.zero_point + shift};
  if (node->op != "Quantize") {
    std::vector<ValueId> inputs = node->inputs;
    for (ValueId& x : inputs) x = real_values(r, x, affine);
    return round_trip(r, r.add(node->op, inputs, node->attributes), wanted, dtype);
  }
  const Affine own = Affine::of(node->attributes);
  if (own == affine && shift == 0) return dequantize(r, stored, affine);
  ValueId x = node->inputs[0];
  if (own != affine) {
    x = round_trip(r, x, {own.scale, own.zero_point + shift}, dtype);
    x = r.with_scalar("Mul", x, double{affine.scale} / own.scale);
    x = r.with_scalar("Add", x, double{affine.scale} * (own.zero_point - affine.zero_point));
  } else if (const Node* earlier = r.graph().producer(x, "Dequantize")) {
    if (r.dtype(earlier->inputs[0]) == dtype && Affine::of(earlier->attributes) == wanted) return x;
  }
  return round_trip(r, x, wanted, dtype);
}

}  // namespace

ValueId dequantize(Builder& b, ValueId stored, const Affine& affine) {
  return b.add("Dequantize", {stored}, dequantize_attributes(affine));
}

ValueId round_trip(Builder& b, ValueId x, const Affine& affine, DType stored) {
  return dequantize(b, b.add("Quantize", {x}, quantize_attributes(affine, stored)), affine);
}

Rule expand_integers(const Graph& graph) {
  return [scales = stated_scales(graph)](Rewriter& r, const Node& node) -> Result {
    if (!is_integer_op(node.op)) return std::nullopt;
    const auto stated = scales.find(node.outputs[0]);
    const Affine result = stated != scales.end() ? stated->second : Affine{0};
    const auto scale = result.scale > 0 ? std::optional(result.scale) : std::nullopt;
    return in_context(fmt::format("node '{}'", node.sources.empty() ? node.op : node.sources[0]),
                      [&] {
                        return node.op == "Lookup"
                                   ? expand_lookup(r, node, {scale.value_or(1), result.zero_point})
                                   : IntegerNode(r, node, scale).expand();
                      });
  };
}

Result pair_quantizers(Rewriter& r, const Node& node) {
  if (node.op == "Dequantize") return real_values(r, node.inputs[0], Affine::of(node.attributes));
  if (node.op != "Quantize") return std::nullopt;

  // Rounding a second time in the same way changes nothing.
  const auto [root, view] = r.viewed(node.inputs[0]);
  const Node* earlier = r.graph().producer(root, "Dequantize");
  if (earlier == nullptr) return std::nullopt;
  const DType dtype = r.dtype(node.outputs[0]);
  const auto [stored, shift] = unsigned_form(dtype);
  const Affine own = Affine::of(node.attributes);
  if (r.dtype(earlier->inputs[0]) != stored ||
      Affine::of(earlier->attributes) != Affine{own.scale, own.zero_point + shift}) {
    return std::nullopt;
  }
  const ValueId same = shift == 0 ? earlier->inputs[0] : r.add("Quantize", {root}, node.attributes);
  return r.view(same, r.shape(node.outputs[0]), view);
}

}  // namespace edgewise::htp
