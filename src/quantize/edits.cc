#include "quantize/edits.h"

namespace edgewise::quant {
namespace {

/// Makes `gather` the product of the rows of bytes and their scales.
void look_up_bytes(Builder& builder, Node& gather, const Int8Table& table) {
  const auto rows = [&](const Tensor& of) {
    return builder.add(gather.op, {builder.constant(of), gather.inputs[1]});
  };
  const ValueId steps = builder.cast(rows(table.bytes), DType::kFloat32);
  gather.inputs = {steps, builder.broadcast(rows(table.scales), builder.shape(steps))};
  gather.op = Op::kMul;
}

}  // namespace

Graph Edits::apply() const {
  const auto set_constants = [&](Builder& builder, const Node& original, Node& copy) {
    if (tables.contains(&original)) look_up_bytes(builder, copy, tables.at(&original));
    if (!parameters.contains(&original)) return;
    const auto& [weights, bias] = parameters.at(&original);
    copy.inputs[weighted::kWeights] = builder.constant(weights.values, weights.grid);
    copy.inputs[weighted::kBias] = builder.constant(bias.values, bias.grid);
  };
  const auto insert = [&](Builder& builder, ValueId x, size_t point) {
    const auto& [factors, rounding] = points[point];
    if (!factors.empty()) {
      const Shape shape = builder.shape(x);
      const Tensor each = Tensor::of_floats({std::ssize(factors)}, factors);
      const Layout map = Channels::of(shape).map(element_count(shape));
      x = builder.add(Op::kMul, {x, builder.constant(each.view(shape, map))});
    }
    if (!rounding) return x;
    return builder.add(ops::Dequantize{rounding->affine}, {builder.add(*rounding, {x})});
  };
  return placement.rebuild(set_constants, insert);
}

}  // namespace edgewise::quant
