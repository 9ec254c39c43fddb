// Work that a neighbouring node can do on the way.

#include "ops/convolution.h"
#include "ops/pool.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

using namespace weighted;

bool is_plain(const Node* node) { return node != nullptr && !node->op.activation(); }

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
Result fold_into(Rewriter& r, const Node& producer, OpKind op, const Tensor& values) {
  // LayerNorm's scale and bias stand where a convolution's weights and bias do.
  std::vector<ValueId> inputs = producer.inputs;
  const bool scales = op == Op::kMul || op == Op::kDiv;
  if ((scales && r.known(inputs[kWeights]) == nullptr) || r.known(inputs[kBias]) == nullptr) {
    return std::nullopt;
  }
  const ValueId operand = r.constant(values);
  if (scales) {
    const ValueId factors = r.add(op, {r.filled(values.type(), 1), operand});
    if (inputs.size() > kResidual ||
        !per_channel(r.known(r.reshape(factors, {1, values.count()})))) {
      return std::nullopt;
    }
    inputs[kWeights] = r.constant(scale_filters(*r.known(inputs[kWeights]), *r.known(factors)));
  }
  inputs[kBias] = r.add(op, {inputs[kBias], operand});
  return r.add(producer.op, inputs);
}

}  // namespace

std::optional<Tensor> per_channel(const Tensor* constant) {
  if (constant == nullptr || constant->dtype() != DType::kFloat32 || constant->shape().size() < 2 ||
      constant->shape()[1].is_open()) {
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
      constant->restrided({shape[1]}, channels->within.shifted(constant->layout().offset()));
  const bool finite =
      std::ranges::all_of(values.floats(), [](double v) { return std::isfinite(v); });
  return finite ? std::optional(values) : std::nullopt;
}

Result fold_pad(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kConv, Op::kAveragePool)) return std::nullopt;
  const Node* pad = r.graph().producer(node.inputs[0], Op::kPad);
  if (pad == nullptr || r.scalar(pad->inputs[1]) != 0) return std::nullopt;
  const Sizes& pads = pad->op.get<ops::Pad>().pads;
  const size_t rank = pads.size() / 2;
  if (pads[0] + pads[1] + pads[rank] + pads[rank + 1] != 0) return std::nullopt;

  Op op = node.op;
  Window window;
  if (const auto* average = op.as<ops::Pool>()) {
    // The added zeros count in the average, so any other padding must count too.
    ops::Pool pool = *average;
    window = pool.window();
    const bool has_pads = std::ranges::any_of(window, &Slide::is_padded);
    if (pool.ceil_mode || (has_pads && !pool.counts_pads)) return std::nullopt;
    pool.counts_pads = true;
    op = pool;
  } else {
    window = weighted::window(op, r.shape(node.inputs[kWeights]));
  }
  for (size_t i = 0; i < window.size(); ++i) {
    window[i].pad_before += pads[i + 2];
    window[i].pad_after += pads[rank + i + 2];
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  return r.add(op.with(window), inputs);
}

Result fold_affine(Rewriter& r, const Node& node) {
  const bool commutes = node.op.is(Op::kAdd, Op::kMul);
  if ((!commutes && !node.op.is(Op::kSub, Op::kDiv)) || !is_plain(&node)) return std::nullopt;
  const size_t side = commutes && r.known(node.inputs[0]) != nullptr ? 1 : 0;
  const Node* producer = r.private_producer(node.inputs[side]);
  if (!is_plain(producer) ||
      (!producer->op.as<ops::Convolution>() && !producer->op.is(Op::kLayerNorm, Op::kRmsNorm))) {
    return std::nullopt;
  }
  const Tensor* operand = r.known(node.inputs[1 - side]);
  if (node.op.is(Op::kAdd, Op::kSub) && is_epsilon(operand)) return std::nullopt;
  const std::optional<Tensor> values = per_channel(operand);
  return values ? fold_into(r, *producer, node.op.kind(), *values) : std::nullopt;
}

Result fuse_residual(Rewriter& r, const Node& node) {
  if (node.op != Op::kAdd || !is_plain(&node)) return std::nullopt;
  // Prefer the later operand: fusing into the earlier would keep that one's input alive.
  const size_t later = r.position(node.inputs[1]) > r.position(node.inputs[0]) ? 1 : 0;
  for (const size_t side : {later, 1 - later}) {
    const Node* producer = r.private_producer(node.inputs[side]);
    if (!is_plain(producer) || !producer->op.is(Op::kConv, Op::kLinear) ||
        producer->inputs.size() > kResidual || is_epsilon(r.known(node.inputs[1 - side]))) {
      continue;
    }
    std::vector<ValueId> inputs = producer->inputs;
    inputs.push_back(node.inputs[1 - side]);
    return r.add(producer->op, inputs);
  }
  return std::nullopt;
}

Result fuse_activation(Rewriter& r, const Node& node) {
  using enum OpKind;
  const Node* producer = node.op.is(kClip, kGelu, kGeluTanh, kHardSigmoid, kHardSwish, kLeakyRelu,
                                    kSigmoid, kSilu, kTanh)
                             ? r.private_producer(node.inputs[0])
                             : nullptr;
  if (!is_plain(producer) || !is_float(r.dtype(node.inputs[0])) ||
      !(producer->op.as<ops::Convolution>() || producer->op.is(kAdd, kDiv, kMul, kSub))) {
    return std::nullopt;
  }
  return r.add(producer->op.with(node.op.get<Activation>()), producer->inputs);
}

}  // namespace edgewise::rules
