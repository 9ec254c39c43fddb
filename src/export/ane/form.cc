#include "export/ane/form.h"

#include "ops/convolution.h"

namespace edgewise::ane {

using namespace weighted;

Frame Frame::of(const Shape& shape) {
  Shape held = shape.empty() ? Shape{1} : shape;
  while (held.size() > coreml::kMaxProgramRank) {
    size_t least = 0;
    for (size_t axis = 1; axis + 1 < held.size(); ++axis) {
      if (held[axis] * held[axis + 1] < held[least] * held[least + 1]) least = axis;
    }
    held[least] *= held[least + 1];
    held.erase(least + 1);
  }
  return {held, Layout::identity(element_count(shape))};
}

std::vector<Need> product_needs(const Site& site, const Frame& input, const Frame& weights,
                                const Frame& output, size_t axis) {
  Shape bias(output.shape.size(), 1);
  bias[axis] = output.shape[axis];
  std::vector<Need> needs = {{input}, {weights}, {Frame::of(bias)}};
  if (site.node.inputs.size() > kResidual) needs.push_back({output, true});
  return needs;
}

Var write_product(Mil& mil, const Node& node, std::string_view op, Vars inputs, Settings settings,
                  Shape output, const Ints& grow) {
  const bool grows = std::ranges::any_of(grow, [](int64_t count) { return count > 0; });
  const Var bias = inputs[kBias];
  const bool takes_bias = mil.known(bias) && !grows;
  std::vector<coreml::Operand> operands = {{"x", inputs[kInput]}, {"weight", inputs[kWeights]}};
  if (takes_bias) operands.push_back({"bias", mil.reshape(bias, {mil.type(bias).count()})});
  for (size_t i = 0; i < grow.size(); ++i) output[i / 2] -= grow[i];

  Var y = mil.pad(mil.add(op, operands, std::move(settings), {DType::kFloat16, output}), grow, 0);
  if (!takes_bias) y = mil.binary("add", y, bias);
  if (inputs.size() > kResidual) y = mil.binary("add", y, inputs[kResidual]);
  return mil.activate(y, node.op.activation());
}

}  // namespace edgewise::ane
