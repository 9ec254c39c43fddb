// Float primitives on dequantized values become integer ones that give floats. A Quantize that
// follows then joins them, so that tensors stay 8-bit from step to step.
#include <cmath>
#include <numeric>

#include "ops/pool.h"
#include "ops/convolution.h"
#include "legalize/bytes.h"
#include "legalize/weight_grid.h"

namespace edgewise::rules {
namespace {

/// Up to this many products of two bytes fit an int32.
constexpr int64_t kDeepestSum = INT32_MAX / (UINT8_MAX * -INT8_MIN);

ValueId dequantize(Rewriter& r, ValueId bytes, const Affine& affine) {
  return r.add("Dequantize", {bytes}, dequantize_attributes(affine));
}

/// `x` as an operand that may be uint8 or float.
ValueId operand(Rewriter& r, ValueId x, Attributes& attributes, const Affine::Keys& keys) {
  const std::optional<Dequantized> source = dequantized(r, x);
  if (!source) return x;
  source->affine.write(attributes, keys);
  return source->bytes;
}

/// The inputs of an integer product, up to its residual.
std::vector<ValueId> product_inputs(Rewriter& r, const Dequantized& x, const WeightGrid& grid,
                                    const Tensor& bias, Attributes& attributes) {
  const int64_t outputs = bias.count(), length = grid.integers.count() / outputs;
  const Tensor offsets({DType::kInt32, {outputs}}), factors({DType::kFloat32, {2, outputs}});
  for (int64_t i = 0; i < outputs; ++i) {
    const int8_t* filter = grid.integers.data<int8_t>() + i * length;
    offsets.data<int32_t>()[i] = -x.affine.zero_point * std::accumulate(filter, filter + length, 0);
    factors.data<float>()[i] = x.affine.scale * grid.steps[i];
    factors.data<float>()[outputs + i] = static_cast<float>(bias.get(i));
  }
  attributes.set("padding", int64_t{x.affine.zero_point});
  return {x.bytes, r.constant(grid.integers), r.constant(offsets), r.constant(factors)};
}

Result integer_product(Rewriter& r, const Node& node) {
  using namespace weighted;
  const Tensor *weights = r.known(node.inputs[kWeights]), *bias = r.known(node.inputs[kBias]);
  const std::optional<Dequantized> x = dequantized(r, node.inputs[kInput]);
  if (!x || weights == nullptr || bias == nullptr || weights->count() == 0 ||
      r.type(x->bytes).rank() > 4 || element_count(weights->shape().from(2)) > kDeepestSum) {
    return std::nullopt;
  }
  const std::optional<WeightGrid> grid = find_weight_grid(*weights);
  if (!grid) return std::nullopt;
  Attributes attributes = node.attributes;
  std::vector<ValueId> inputs = product_inputs(r, *x, *grid, *bias, attributes);
  if (node.inputs.size() > kResidual) {
    inputs.push_back(operand(r, node.inputs[kResidual], attributes, Affine::kSecond));
  }
  return r.add("Q" + node.op, inputs, attributes);
}

/// With one divisor throughout, an average is a depthwise convolution with ones.
Result integer_average(Rewriter& r, const Node& node, const Dequantized& x) {
  const Pool pool(node.attributes);
  const Shape taps = node.attributes.dims("kernel_shape");
  if (pool.ceil_mode || taps.size() > 2 || element_count(taps) > kDeepestSum ||
      (!pool.counts_pads && std::ranges::any_of(pool.window, &Slide::is_padded))) {
    return std::nullopt;
  }
  const int64_t channels = r.shape(x.bytes)[1];
  Shape shape{channels, 1, 1};
  shape.append(taps);
  const WeightGrid ones{Tensor::filled({DType::kInt8, shape}, 1).copy(),
                        std::vector(channels, 1 / static_cast<float>(element_count(taps)))};
  Attributes attributes;
  write_window(pool.window, attributes);
  const std::vector<ValueId> inputs =
      product_inputs(r, x, ones, Tensor({DType::kFloat32, {channels}}), attributes);
  return r.add("QConv", inputs, attributes);
}

Result integer_binary(Rewriter& r, const Node& node) {
  Attributes attributes;
  const ValueId a = operand(r, node.inputs[0], attributes, Affine::kFirst);
  const ValueId b = operand(r, node.inputs[1], attributes, Affine::kSecond);
  if (a == node.inputs[0] && b == node.inputs[1]) return std::nullopt;
  const Activation activation = Activation::fused_in(node.attributes);
  if (activation.op != "Clip")
    return r.activate(r.add("Q" + node.op, {a, b}, attributes), activation);
  activation.fuse_into(attributes);
  return r.add("Q" + node.op, {a, b}, attributes);
}

Result integer_concat(Rewriter& r, const Node& node, const Affine& affine) {
  std::vector<ValueId> parts;
  for (const ValueId input : node.inputs) {
    const std::optional<Dequantized> part = dequantized(r, input);
    if (!part || part->affine != affine) return std::nullopt;
    parts.push_back(part->bytes);
  }
  return dequantize(r, r.add(node.op, parts, node.attributes), affine);
}

/// Ends a product in uint8, with `gains` on its channels first.
Result end_product(Rewriter& r, const Node& product, const Tensor& gains, const Affine& affine) {
  using namespace qweighted;
  const Tensor* old = r.known(product.inputs[kFactors]);
  if (old == nullptr) return std::nullopt;
  Attributes attributes = product.attributes;
  Ending{DType::kUint8, 1, affine.zero_point}.write(attributes);

  // Multipliers join the other factors, if they can pass the activation and there is no residual.
  Activation activation = Activation::fused_in(product.attributes);
  const bool is_relu =
      activation.op == "Clip" && activation.alpha == 0 && activation.beta == HUGE_VAL;
  const bool is_uniform_clip = activation.op == "Clip" && gains.uniform_value();
  const std::vector<double> all_gains = gains.floats();
  const bool folds = product.inputs.size() <= kResidual &&
                     (!activation || is_relu || is_uniform_clip) && std::ranges::min(all_gains) > 0;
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
    activation.fuse_into(attributes);
  }
  std::vector<ValueId> inputs = product.inputs;
  inputs[kFactors] = r.constant(factors);
  return r.add(product.op, inputs, attributes);
}

/// Quantizes `x` to uint8 within the node that makes it, if that can be done.
Result absorb_quantize(Rewriter& r, ValueId x, const Affine& affine) {
  const Attributes quantize = quantize_attributes(affine, DType::kUint8);
  if (const Result table = as_lookup(r, x, quantize)) return table;
  const Node* node = r.private_producer(x);
  if (node == nullptr || !std::isnormal(affine.scale) || affine.scale < 0) return std::nullopt;

  if (qweighted::is(node->op)) {
    return end_product(r, *node, Tensor::filled({DType::kFloat32, {r.shape(x)[1]}}, 1), affine);
  }
  if (is_integer_op(node->op)) {
    Attributes attributes = node->attributes;
    Ending{DType::kUint8, 1 / affine.scale, affine.zero_point}.write(attributes);
    return r.add(node->op, node->inputs, attributes);
  }
  if (node->op == "View") {
    const Result inner = absorb_quantize(r, node->inputs[0], affine);
    return inner ? r.view(*inner, r.shape(x), view_of(node->attributes)) : inner;
  }
  if (node->op == "Concat") {
    std::vector<ValueId> parts;
    for (const ValueId part : node->inputs) {
      const Result absorbed = absorb_quantize(r, part, affine);
      parts.push_back(absorbed ? *absorbed : r.add("Quantize", {part}, quantize));
    }
    return r.add(node->op, parts, node->attributes);
  }
  for (size_t side = 0; side < 2 && node->op == "Mul" && !node->attributes.has("activation");
       ++side) {
    const Node* product = r.private_producer(node->inputs[side]);
    const std::optional<Tensor> gains = per_channel(r.known(node->inputs[1 - side]));
    if (product != nullptr && qweighted::is(product->op) && gains)
      return end_product(r, *product, *gains, affine);
  }
  return std::nullopt;
}

/// A cast of exact sums to float is a product with the factors 1 and 0.
Result absorb_cast(Rewriter& r, const Node& node) {
  const Node* product = r.private_producer(node.inputs[0]);
  if (product == nullptr || !qweighted::is(product->op) ||
      r.dtype(node.inputs[0]) != DType::kInt32 || r.dtype(node.outputs[0]) != DType::kFloat32 ||
      product->inputs.size() > qweighted::kResidual || product->attributes.has("activation")) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs = product->inputs;
  const ValueId factors = r.constant(Tensor::of_floats({2, 1}, std::array{1.0F, 0.0F}));
  inputs[qweighted::kFactors] = r.broadcast(factors, {2, r.shape(node.outputs[0])[1]});
  Attributes attributes = product->attributes;
  Ending{}.write(attributes);
  return r.add(product->op, inputs, attributes);
}

}  // namespace

Result compute_in_integers(Rewriter& r, const Node& node) {
  if (node.op == "Linear" || node.op == "Conv") return integer_product(r, node);
  if (node.op == "Add" || node.op == "Mul") return integer_binary(r, node);
  if (node.op == "Cast") return absorb_cast(r, node);
  if (node.op == "Quantize" && r.dtype(node.outputs[0]) == DType::kUint8) {
    return absorb_quantize(r, node.inputs[0], Affine::of(node.attributes));
  }
  constexpr std::array kPassOn = {"AveragePool", "Concat", "MaxPool", "ReduceMean"};
  if (std::ranges::count(kPassOn, node.op) == 0) return std::nullopt;
  const std::optional<Dequantized> x = dequantized(r, node.inputs[0]);
  if (!x) return std::nullopt;
  if (node.op == "AveragePool") return integer_average(r, node, *x);
  if (node.op == "Concat") return integer_concat(r, node, x->affine);
  if (node.op == "MaxPool")
    return dequantize(r, r.add(node.op, {x->bytes}, node.attributes), x->affine);
  Attributes attributes;
  x->affine.write(attributes);
  return r.add("QReduceMean", {x->bytes}, attributes);
}

}  // namespace edgewise::rules
