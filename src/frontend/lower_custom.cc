// Operators that a user has registered.
#include "frontend/lowering.h"
#include "ops/custom.h"

namespace edgewise::onnx {
namespace {

template <typename Map>
void refuse_any(const Map& attributes, std::string_view kind) {
  if (attributes.empty()) return;
  fail("attribute '{}' is {}, but a custom operator takes only numbers, lists of them and text",
       attributes.begin()->first, kind);
}

Outputs lower_custom(const Site& s) {
  refuse_any(s.node.tensor_attributes, "a tensor");
  refuse_any(s.node.text_lists, "a list of texts");
  refuse_any(s.node.graphs, "a graph");
  size_t count = s.inputs.size();
  while (count > 0 && !s.has(count - 1)) --count;
  std::vector<ValueId> inputs(count);
  // One that is left out before the last keeps its place, as an empty tensor.
  for (size_t i = 0; i < count; ++i) inputs[i] = s.has(i) ? s.input(i) : s.b.constant(Tensor());
  return s.b.add_many(ops::Custom{full_op(s.node), s.attributes()}, std::move(inputs));
}

}  // namespace

const Lowering* find_custom_lowering(std::string_view op) {
  static const Lowering lowering = {"Custom", lower_custom};
  return custom::is_registered(op) ? &lowering : nullptr;
}

}  // namespace edgewise::onnx
