// After a dynamic quantization, the scale of an integer layer's sums is computed by the run. It and
// what is added next still fit into the layer's own output stage, with the same roundings.
#include "legalize/rules.h"

namespace edgewise::rules {
namespace {

using namespace qweighted;

/// A row with the value of `x` in each channel, if that is all that it depends on.
Result channel_row(Rewriter& r, ValueId x) {
  const Shape& shape = r.shape(x);
  if (const std::optional<Tensor> known = per_channel(r.known(x))) {
    return r.reshape(r.constant(*known), {1, shape[1]});
  }
  const Viewed source = r.viewed(x);
  const std::optional<Shape> strides = source.view.strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!strides || (axis != 1 && shape[axis] != 1 && (*strides)[axis] != 0)) return std::nullopt;
  }
  const Shape row = {1, shape[1]};
  return r.view(source.root, row, Layout::strided(row, {0, (*strides)[1]}, source.view.offset()));
}

/// The scales and the biases of a layer, if each is a row of its own.
std::optional<std::pair<ValueId, ValueId>> factor_rows(Rewriter& r, const Node& layer) {
  const ValueId factors = layer.inputs[kFactors];
  if (r.shape(factors)[0] != 2) return std::nullopt;
  if (r.known(factors) != nullptr) return {{r.slice(factors, 0, 0, 1), r.slice(factors, 0, 1, 1)}};
  const Node* rows = r.graph().producer(factors, Op::kConcat);
  if (rows == nullptr || rows->inputs.size() != 2 || r.shape(rows->inputs[0])[0] != 1)
    return std::nullopt;
  return {{rows->inputs[0], rows->inputs[1]}};
}

}  // namespace

Result absorb_computed_factors(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kAdd, Op::kMul) || r.dtype(node.outputs[0]) != DType::kFloat32)
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Node* layer = r.private_producer(node.inputs[side]);
    if (layer == nullptr || !layer->op.as<ops::QConvolution>() || layer->op.activation() ||
        layer->inputs.size() > kResidual || r.known(layer->inputs[kOffsets]) != nullptr) {
      continue;
    }
    const auto rows = factor_rows(r, *layer);
    if (!rows) continue;
    const auto [scales, biases] = *rows;
    const bool has_no_bias = r.scalar(biases) == 0;
    const ValueId other = node.inputs[1 - side];
    const Result row = channel_row(r, other);
    std::vector<ValueId> inputs = layer->inputs;
    if (node.op == Op::kAdd && row && has_no_bias) {
      inputs[kFactors] = r.concat({scales, *row}, 0);
    } else if (node.op == Op::kAdd) {
      inputs.push_back(other);
    } else if (row && has_no_bias && r.scalar(scales) == 1) {
      inputs[kFactors] = r.concat({*row, biases}, 0);
    } else {
      continue;
    }
    return r.add(layer->op.with(node.op.activation()), inputs);
  }
  return std::nullopt;
}

}  // namespace edgewise::rules
