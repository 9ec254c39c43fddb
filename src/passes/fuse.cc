// Work that a neighbouring node can do on the way.
#include <cmath>

#include "ops/pool.h"
#include "ops/convolution.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

using namespace weighted;

bool is_plain(const Node* node) { return node != nullptr && !node->attributes.has("activation"); }

/// A small number that is added everywhere keeps a sum of exactly zero from a division or a
/// logarithm. It must be added last, or the terms would swallow it before they cancel.
bool is_epsilon(const Tensor* addend) {
  constexpr double kLargestEpsilon = 1e-3;
  const double size = addend == nullptr ? 0 : std::abs(addend->uniform_value().value_or(0));
  return size > 0 && size <= kLargestEpsilon;
}

/// Multiplies each filter by its factor. Weights are too large for the reference to do this.
Tensor scale_filters(const Tensor& weights, const Tensor& factors) {
  Tensor result = weights.copy();
  const int64_t length = weights.count() / factors.count();
  for (int64_t filter = 0; filter < factors.count(); ++filter) {
    const auto factor = static_cast<float>(factors.get(filter));
    for (float& weight : std::span(result.data<float>() + filter * length, length))
      weight *= factor;
  }
  return result;
}

/// Folds `op`(producer, values), where `op` is Add, Sub, Mul or Div.
Result fold_into(Rewriter& r, const Node& producer, std::string_view op, const Tensor& values) {
  // LayerNorm's scale and bias stand where a product's weights and bias do.
  std::vector<ValueId> inputs = producer.inputs;
  if (r.known(inputs[kWeights]) == nullptr || r.known(inputs[kBias]) == nullptr)
    return std::nullopt;
  const ValueId operand = r.constant(values);
  if (op == "Mul" || op == "Div") {
    const ValueId factors = r.add(op, {r.filled(values.type(), 1), operand});
    if (inputs.size() > kResidual ||
        !per_channel(r.known(r.reshape(factors, {1, values.count()})))) {
      return std::nullopt;
    }
    inputs[kWeights] = r.constant(scale_filters(*r.known(inputs[kWeights]), *r.known(factors)));
  }
  inputs[kBias] = r.add(op, {inputs[kBias], operand});
  return r.add(producer.op, inputs, producer.attributes);
}

}  // namespace

std::optional<Tensor> per_channel(const Tensor* constant) {
  if (constant == nullptr || constant->dtype() != DType::kFloat32 || constant->shape().size() < 2) {
    return std::nullopt;
  }
  const Shape& shape = constant->shape();
  const std::optional<Layout::Rows> planes = constant->layout().rows(element_count(shape.from(2)));
  const std::optional<Layout::Rows> channels =
      planes ? planes->starts.rows(shape[1]) : std::nullopt;
  const auto is_one_place = [](const Layout& l) {
    return l.end_position() == l.first_position() + 1;
  };
  if (!channels || !is_one_place(planes->within) || !is_one_place(channels->starts)) {
    return std::nullopt;
  }
  const Tensor values =
      constant->view({shape[1]}, Layout({Mode{shape[1], element_count(shape.from(2))}}));
  const bool finite =
      std::ranges::all_of(values.floats(), [](double v) { return std::isfinite(v); });
  return finite ? std::optional(values) : std::nullopt;
}

Result fold_pad(Rewriter& r, const Node& node) {
  if (node.op != "Conv" && node.op != "AveragePool") return std::nullopt;
  const Node* pad = r.graph().producer(node.inputs[0], "Pad");
  if (pad == nullptr || r.scalar(pad->inputs[1]) != 0) return std::nullopt;
  const Ints& pads = pad->attributes.ints("pads");
  const size_t rank = pads.size() / 2;
  if (pads[0] + pads[1] + pads[rank] + pads[rank + 1] != 0) return std::nullopt;

  Attributes attributes = node.attributes;
  Window window;
  if (node.op == "Conv") {
    window = weighted::window(attributes, r.shape(node.inputs[kWeights]));
  } else {
    // The added zeros count in the average, so any other padding must count too.
    const Pool pool(attributes);
    window = pool.window;
    const bool has_pads = std::ranges::any_of(window, &Slide::is_padded);
    if (pool.ceil_mode || (has_pads && !pool.counts_pads)) return std::nullopt;
    attributes.set("count_include_pad", int64_t{1});
  }
  for (size_t i = 0; i < window.size(); ++i) {
    window[i].pad_before += pads[i + 2];
    window[i].pad_after += pads[rank + i + 2];
  }
  write_window(window, attributes);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  return r.add(node.op, inputs, attributes);
}

Result fold_affine(Rewriter& r, const Node& node) {
  const bool commutes = node.op == "Add" || node.op == "Mul";
  if ((!commutes && node.op != "Sub" && node.op != "Div") || !is_plain(&node)) return std::nullopt;
  const size_t side = commutes && r.known(node.inputs[0]) != nullptr ? 1 : 0;
  const Node* producer = r.private_producer(node.inputs[side]);
  if (!is_plain(producer) || (!weighted::is(producer->op) && producer->op != "LayerNorm")) {
    return std::nullopt;
  }
  const Tensor* operand = r.known(node.inputs[1 - side]);
  if ((node.op == "Add" || node.op == "Sub") && is_epsilon(operand)) return std::nullopt;
  const std::optional<Tensor> values = per_channel(operand);
  return values ? fold_into(r, *producer, node.op, *values) : std::nullopt;
}

Result fuse_residual(Rewriter& r, const Node& node) {
  if (node.op != "Add" || !is_plain(&node)) return std::nullopt;
  // Prefer the later operand: fusing into the earlier would keep that one's input alive.
  const size_t later = r.position(node.inputs[1]) > r.position(node.inputs[0]) ? 1 : 0;
  for (const size_t side : {later, 1 - later}) {
    const Node* producer = r.private_producer(node.inputs[side]);
    if (!is_plain(producer) || (producer->op != "Conv" && producer->op != "Linear") ||
        producer->inputs.size() > kResidual || is_epsilon(r.known(node.inputs[1 - side]))) {
      continue;
    }
    std::vector<ValueId> inputs = producer->inputs;
    inputs.push_back(node.inputs[1 - side]);
    return r.add(producer->op, inputs, producer->attributes);
  }
  return std::nullopt;
}

Result fuse_activation(Rewriter& r, const Node& node) {
  constexpr std::array kFusible = {"Clip",      "Gelu",    "GeluTanh", "HardSigmoid", "HardSwish",
                                   "LeakyRelu", "Sigmoid", "Silu",     "Tanh"};
  constexpr std::array kHosts = {"Add", "Conv", "ConvTranspose", "Div", "Linear", "Mul", "Sub"};
  if (std::ranges::count(kFusible, node.op) == 0) return std::nullopt;
  const Node* producer = r.private_producer(node.inputs[0]);
  if (!is_plain(producer) || std::ranges::count(kHosts, producer->op) == 0 ||
      !is_float(r.dtype(node.inputs[0]))) {
    return std::nullopt;
  }
  Attributes attributes = producer->attributes;
  Activation::of(node.op, node.attributes).fuse_into(attributes);
  return r.add(producer->op, producer->inputs, attributes);
}

}  // namespace edgewise::rules
