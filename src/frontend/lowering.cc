#include "frontend/lowering.h"

#include <fmt/ranges.h>

#include <unordered_map>

namespace edgewise::onnx {

const Lowering* find_lowering(std::string_view op) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Lowering*> table;
    for (const auto family : {attention_lowerings(), elementwise_lowerings(),
                              fused_lowerings(),     fused_attention_lowerings(),
                              gather_lowerings(),    index_lowerings(),
                              integer_lowerings(),   loss_lowerings(),
                              norm_lowerings(),      pool_lowerings(),
                              product_lowerings(),   quantized_lowerings(),
                              recurrent_lowerings(), reduce_lowerings(),
                              resize_lowerings(),    sample_lowerings(),
                              select_lowerings(),    shape_lowerings(),
                              signal_lowerings(),    spatial_lowerings()}) {
      for (const Lowering& lowering : family) table.emplace(lowering.op, &lowering);
    }
    return table;
  }();
  const auto found = by_name.find(op);
  return found != by_name.end() ? found->second : find_custom_lowering(op);
}

bool is_custom(const Node& node) {
  const Lowering* custom = find_custom_lowering(full_op(node));
  return custom != nullptr && custom == find_lowering(full_op(node));
}

std::string_view Site::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const std::string_view value = attributes().text(name, *choices.begin());
  if (std::ranges::count(choices, value) == 0) {
    fail("{} '{}' is unknown; use one of {}", name, value, fmt::join(choices, ", "));
  }
  return value;
}

void Site::refuse_input(size_t i, std::string_view because) const {
  if (!has(i)) return;
  fail("input {} ('{}') has no meaning {}; export the model without it", i, node.inputs[i],
       because);
}

ValueId Site::input(size_t i) const {
  require(has(i), "input {} is missing", i);
  return *inputs[i];
}

std::vector<ValueId> Site::all_inputs() const {
  std::vector<ValueId> values = {input(0)};
  for (size_t i = 1; i < inputs.size(); ++i) values.push_back(input(i));
  return values;
}

const Tensor& Site::known(size_t i) const {
  constexpr int64_t kMostValues = 1 << 20;
  const Tensor* tensor = b.graph().constant(input(i));
  if (tensor == nullptr) throw Undecided{input(i)};
  require(tensor->count() <= kMostValues, "input '{}' has too many values", node.inputs[i]);
  return *tensor;
}

std::optional<Ints> Site::ints(std::string_view attribute, size_t i) const {
  if (attributes().has(attribute)) {
    refuse_input(i, fmt::format("beside attribute '{}'", attribute));
    return attributes().ints(attribute);
  }
  if (has(i)) return known(i).ints();
  return std::nullopt;
}

size_t Site::axis(int64_t fallback) const {
  return checked_axis(attributes().integer("axis", fallback), rank(0));
}

ValueId Site::lower_as(std::string_view op, const std::vector<ValueId>& operands) const {
  Node other = node;
  other.op = op;
  const std::vector<std::optional<ValueId>> given(operands.begin(), operands.end());
  return find_lowering(op)->lower({b, other, opset, given})[0];
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for {} dimensions", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Dims checked_axes(std::span<const int64_t> axes, size_t rank) {
  Dims result;
  for (const int64_t axis : axes) {
    result.push_back(static_cast<int64_t>(checked_axis(axis, rank)));
    require(std::ranges::count(result, result.back()) == 1, "axis {} is given twice", axis);
  }
  return result;
}

}  // namespace edgewise::onnx
