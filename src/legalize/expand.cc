// Primitives that are spelled in others, once nothing is left to fuse with them.
#include "ops/convolution.h"
#include "passes/rules.h"

namespace edgewise::rules {

using namespace weighted;

Result pad_to_concat(Rewriter& r, const Node& node) {
  if (node.op != "Pad") return std::nullopt;
  const Ints& pads = node.attributes.ints("pads");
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
  if (node.op != "Linear" || r.known(node.inputs[kWeights]) != nullptr) return std::nullopt;
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  const ValueId product = r.add("MatMul", {r.reshape(node.inputs[kInput], {1, x[0], x[1]}),
                                           r.transpose(node.inputs[kWeights], {0, 2, 1})});
  ValueId sum = r.reshape(product, y);
  for (size_t i = kBias; i < node.inputs.size(); ++i) {
    if (r.scalar(node.inputs[i]) != 0) sum = r.elementwise("Add", {sum, node.inputs[i]});
  }
  return r.activate(sum, Activation::fused_in(node.attributes));
}

}  // namespace edgewise::rules
