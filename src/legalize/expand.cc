// Primitives that are decomposed into others, once nothing is left to fuse with them.
#include "legalize/rules.h"
#include "ops/convolution.h"

namespace edgewise::rules {

using namespace weighted;

Result pad_to_concat(Rewriter& r, const Node& node) {
  if (node.op != Op::kPad) return std::nullopt;
  const Ints& pads = node.op.get<ops::Pad>().pads;
  const size_t rank = pads.size() / 2;
  ValueId x = node.inputs[0];
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto border = [&](int64_t size) {
      Shape shape = r.shape(x);
      shape[axis] = size;
      return r.broadcast(node.inputs[1], shape);
    };
    x = r.concat({border(pads[axis]), x, border(pads[rank + axis])}, axis);
  }
  return x;
}

Result linear_to_matmul(Rewriter& r, const Node& node) {
  if (node.op != Op::kLinear || r.known(node.inputs[kWeights]) != nullptr) return std::nullopt;
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  const ValueId matmul = r.add(Op::kMatMul, {r.reshape(node.inputs[kInput], {1, x[0], x[1]}),
                                             r.transpose(node.inputs[kWeights], {0, 2, 1})});
  ValueId sum = r.reshape(matmul, y);
  for (size_t i = kBias; i < node.inputs.size(); ++i) {
    if (r.scalar(node.inputs[i]) != 0) sum = r.elementwise(Op::kAdd, {sum, node.inputs[i]});
  }
  return r.activate(sum, node.op.activation());
}

}  // namespace edgewise::rules
