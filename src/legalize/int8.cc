// Float primitives on dequantized values become integer ones that give floats. A Quantize that
// follows then joins them, so that tensors stay 8-bit from step to step.
#include <numeric>

#include "legalize/rules.h"
#include "legalize/weight_grid.h"
#include "ops/pool.h"

namespace edgewise::rules {
namespace {

/// Up to this many products of two bytes fit an int32.
constexpr int64_t kDeepestSum = INT32_MAX / (UINT8_MAX * -INT8_MIN);

/// A float value as the uint8 one that it stands for.
struct Dequantized {
  ValueId bytes;
  Affine affine;
};

/// Empty unless `x` is a Dequantize of uint8 with a positive scale, or a view of one.
std::optional<Dequantized> dequantized(Rewriter& r, ValueId x) {
  const Viewed source = r.viewed(x);
  const Node* node = r.graph().producer(source.root, Op::kDequantize);
  if (node == nullptr || r.dtype(node->inputs[0]) != DType::kUint8) return std::nullopt;
  const Affine affine = node->op.get<ops::Dequantize>().affine;
  if (!std::isnormal(affine.scale) || affine.scale < 0 || affine.zero_point < 0 ||
      affine.zero_point > UINT8_MAX) {
    return std::nullopt;
  }
  return Dequantized{r.view(node->inputs[0], r.shape(x), source.view), affine};
}

/// `x` as an operand that may be uint8 or float.
ValueId operand(Rewriter& r, ValueId x, Affine& affine) {
  const std::optional<Dequantized> source = dequantized(r, x);
  if (!source) return x;
  affine = source->affine;
  return source->bytes;
}

ValueId add_convolution(Rewriter& r, ops::QConvolution op, const Dequantized& x,
                        const WeightGrid& grid, const Tensor& bias,
                        std::optional<ValueId> residual = {}) {
  const int64_t outputs = bias.count(), length = grid.integers.count() / outputs;
  const Tensor offsets({DType::kInt32, {outputs}}), factors({DType::kFloat32, {2, outputs}});
  for (int64_t i = 0; i < outputs; ++i) {
    const int8_t* filter = grid.integers.data<int8_t>() + i * length;
    offsets.data<int32_t>()[i] = -x.affine.zero_point * std::accumulate(filter, filter + length, 0);
    factors.data<float>()[i] = x.affine.scale * grid.steps[i];
    factors.data<float>()[outputs + i] = static_cast<float>(bias.get(i));
  }
  op.padding = x.affine.zero_point;
  std::vector<ValueId> inputs = {x.bytes, r.constant(grid.integers), r.constant(offsets),
                                 r.constant(factors)};
  if (residual) inputs.push_back(operand(r, *residual, op.residual));
  return r.add(op, inputs);
}

Result integer_convolution(Rewriter& r, const Node& node) {
  using namespace weighted;
  const Tensor *weights = r.known(node.inputs[kWeights]), *bias = r.known(node.inputs[kBias]);
  const std::optional<Dequantized> x = dequantized(r, node.inputs[kInput]);
  if (!x || weights == nullptr || bias == nullptr || weights->count() == 0 ||
      r.type(x->bytes).rank() > 4 || element_count(weights->shape().from(2)) > kDeepestSum) {
    return std::nullopt;
  }
  const std::optional<WeightGrid> grid = find_weight_grid(*weights);
  if (!grid) return std::nullopt;
  const ops::QConvolution op{node.op == Op::kLinear ? Op::kQLinear : Op::kQConv, node.op.geometry(),
                             node.op.activation()};
  return add_convolution(
      r, op, *x, *grid, *bias,
      node.inputs.size() > kResidual ? Result(node.inputs[kResidual]) : std::nullopt);
}

/// With one divisor throughout, an average is a depthwise convolution with ones.
Result integer_average(Rewriter& r, const Node& node, const Dequantized& x) {
  const auto& pool = node.op.get<ops::Pool>();
  const Shape taps(pool.kernel_shape);
  if (pool.ceil_mode || taps.size() > 2 || element_count(taps) > kDeepestSum ||
      (!pool.counts_pads && std::ranges::any_of(pool.window(), &Slide::is_padded))) {
    return std::nullopt;
  }
  const int64_t channels = r.shape(x.bytes)[1];
  Shape shape{channels, 1, 1};
  shape.append(taps);
  const WeightGrid ones{Tensor::filled({DType::kInt8, shape}, 1).copy(),
                        std::vector(channels, 1 / static_cast<float>(element_count(taps)))};
  return add_convolution(r, {Op::kQConv, pool.geometry}, x, ones,
                         Tensor({DType::kFloat32, {channels}}));
}

Result integer_binary(Rewriter& r, const Node& node) {
  ops::QBinary op{node.op == Op::kAdd ? Op::kQAdd : Op::kQMul};
  const ValueId a = operand(r, node.inputs[0], op.first), b = operand(r, node.inputs[1], op.second);
  if (a == node.inputs[0] && b == node.inputs[1]) return std::nullopt;
  Activation after = node.op.activation();
  if (after.kind == Op::kClip) std::swap(op.activation, after);
  return r.activate(r.add(op, {a, b}), after);
}

Result integer_concat(Rewriter& r, const Node& node, const Affine& affine) {
  std::vector<ValueId> parts;
  for (const ValueId input : node.inputs) {
    const std::optional<Dequantized> part = dequantized(r, input);
    if (!part || part->affine != affine) return std::nullopt;
    parts.push_back(part->bytes);
  }
  return r.add(ops::Dequantize{affine}, {r.add(node.op, parts)});
}

/// Requantizes the result of a QConvolution to uint8, with `gains` on its channels first.
Result requantize(Rewriter& r, const Node& conv, const Tensor& gains, const Affine& affine) {
  using namespace qweighted;
  const Tensor* old = r.known(conv.inputs[kFactors]);
  if (old == nullptr) return std::nullopt;
  auto op = conv.op.get<ops::QConvolution>();
  op.output = {DType::kUint8, 1, affine.zero_point};

  // Multipliers join the other factors, if they can pass the activation and there is no residual.
  Activation& activation = op.activation;
  const bool is_uniform_clip = activation.kind == Op::kClip && gains.uniform_value();
  const std::vector<double> all_gains = gains.floats();
  const bool folds = conv.inputs.size() <= kResidual &&
                     (!activation || activation.is_relu() || is_uniform_clip) &&
                     std::ranges::min(all_gains) > 0;
  const int64_t outputs = gains.count();
  const Tensor factors({DType::kFloat32, {folds ? 2 : 3, outputs}});
  for (int64_t i = 0; i < outputs; ++i) {
    const double multiplier = all_gains[i] / affine.scale;
    for (const int64_t at : {i, outputs + i})
      factors.ref().set(at, old->get(at) * (folds ? multiplier : 1));
    if (!folds) factors.ref().set(2 * outputs + i, multiplier);
  }
  if (folds && is_uniform_clip) {
    for (double* bound : {&activation.alpha, &activation.beta})
      *bound *= all_gains[0] / affine.scale;
  }
  std::vector<ValueId> inputs = conv.inputs;
  inputs[kFactors] = r.constant(factors);
  return r.add(op, inputs);
}

/// Quantizes `x` to uint8 within the node that makes it, if that can be done.
Result absorb_quantize(Rewriter& r, ValueId x, const Affine& affine) {
  const ops::Quantize quantize{affine};
  if (const Result table = as_lookup(r, x, quantize)) return table;
  const Node* node = r.private_producer(x);
  if (node == nullptr || !std::isnormal(affine.scale) || affine.scale < 0) return std::nullopt;

  if (node->op.as<ops::QConvolution>()) {
    return requantize(r, *node, Tensor::filled({DType::kFloat32, {r.shape(x)[1]}}, 1), affine);
  }
  const auto requantized = [&](auto op) {
    op.output = {DType::kUint8, 1 / affine.scale, affine.zero_point};
    return r.add(op, node->inputs);
  };
  if (const auto* op = node->op.as<ops::QBinary>()) return requantized(*op);
  if (const auto* op = node->op.as<ops::QReduceMean>()) return requantized(*op);
  if (node->op == Op::kView) {
    const Result inner = absorb_quantize(r, node->inputs[0], affine);
    return inner ? r.view(*inner, r.shape(x), view_of(node->op)) : inner;
  }
  if (node->op == Op::kConcat) {
    std::vector<ValueId> parts;
    for (const ValueId part : node->inputs) {
      const Result absorbed = absorb_quantize(r, part, affine);
      parts.push_back(absorbed ? *absorbed : r.add(quantize, {part}));
    }
    return r.add(node->op, parts);
  }
  for (size_t side = 0; side < 2 && node->op == Op::kMul && !node->op.activation(); ++side) {
    const Node* conv = r.private_producer(node->inputs[side]);
    const std::optional<Tensor> gains = per_channel(r.known(node->inputs[1 - side]));
    if (conv != nullptr && conv->op.as<ops::QConvolution>() && gains)
      return requantize(r, *conv, *gains, affine);
  }
  // The factors that smooth a float tensor cost no step of their own.
  if (node->op == Op::kMul && !node->op.activation() && per_channel(r.known(node->inputs[1])))
    return requantized(ops::QBinary{Op::kQMul});
  return std::nullopt;
}

/// A cast of exact sums to float is an output stage with the factors 1 and 0.
Result absorb_cast(Rewriter& r, const Node& node) {
  const Node* conv = r.private_producer(node.inputs[0]);
  if (conv == nullptr || !conv->op.as<ops::QConvolution>() ||
      r.dtype(node.inputs[0]) != DType::kInt32 || r.dtype(node.outputs[0]) != DType::kFloat32 ||
      conv->inputs.size() > qweighted::kResidual || conv->op.activation()) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs = conv->inputs;
  const ValueId factors = r.constant(Tensor::of_floats({2, 1}, std::array{1.0F, 0.0F}));
  inputs[qweighted::kFactors] = r.broadcast(factors, {2, r.shape(node.outputs[0])[1]});
  auto op = conv->op.get<ops::QConvolution>();
  op.output = {};
  return r.add(op, inputs);
}

}  // namespace

Result compute_in_integers(Rewriter& r, const Node& node) {
  if (node.op.is(Op::kLinear, Op::kConv)) return integer_convolution(r, node);
  if (node.op.is(Op::kAdd, Op::kMul)) return integer_binary(r, node);
  if (node.op == Op::kCast) return absorb_cast(r, node);
  if (node.op == Op::kQuantize && r.dtype(node.outputs[0]) == DType::kUint8) {
    return absorb_quantize(r, node.inputs[0], node.op.get<ops::Quantize>().affine);
  }
  if (!node.op.is(Op::kAveragePool, Op::kConcat, Op::kMaxPool, Op::kReduceMean))
    return std::nullopt;
  const std::optional<Dequantized> x = dequantized(r, node.inputs[0]);
  if (!x) return std::nullopt;
  if (node.op == Op::kAveragePool) return integer_average(r, node, *x);
  if (node.op == Op::kConcat) return integer_concat(r, node, x->affine);
  if (node.op == Op::kMaxPool)
    return r.add(ops::Dequantize{x->affine}, {r.add(node.op, {x->bytes})});
  return r.add(ops::QReduceMean{x->affine}, {x->bytes});
}

}  // namespace edgewise::rules
