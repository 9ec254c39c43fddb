#include "frontend/lowering.h"

#include <fmt/ranges.h>

#include <unordered_map>

#include "frontend/common.h"
#include "graph/size_folding.h"
#include "ops/custom.h"

namespace edgewise::onnx {
namespace {

Outputs lower_custom(const Context& c) {
  for (const auto& [name, type] : attribute_types(c.node)) {
    require<UnsupportedError>(
        type.empty(),
        "attribute '{}' is a {}, but a custom operator takes only numbers, lists of them and text",
        name, type == "texts" ? "list of texts" : type);
  }
  size_t count = c.inputs.size();
  while (count > 0 && !c.has(count - 1)) --count;
  std::vector<ValueId> inputs(count);
  // One that is left out before the last keeps its place, as an empty tensor.
  for (size_t i = 0; i < count; ++i) inputs[i] = c.has(i) ? c.input(i) : c.b.constant(Tensor());
  return c.b.add_many(ops::Custom{full_op(c.node), c.attributes()}, std::move(inputs));
}

}  // namespace

const Lowering* find_lowering(std::string_view op, int64_t opset) {
  static const Lowering for_custom = {"", lower_custom};
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Lowerings> table;
    for (const auto family :
         {attention_lowerings, block_lowerings, grouped_attention_lowerings, control_flow_lowerings,
          convolution_lowerings, elementwise_lowerings, index_lowerings, integer_lowerings,
          matmul_lowerings, norm_lowerings, quantized_lowerings, random_lowerings,
          recurrent_lowerings, reduce_lowerings, resize_lowerings, sequence_lowerings,
          shape_lowerings, signal_lowerings}) {
      for (const Lowering& line : family()) table[line.op].push_back(line);
    }
    return table;
  }();
  const auto found = by_name.find(op);
  if (found == by_name.end()) return custom::is_registered(op) ? &for_custom : nullptr;
  const Lowering* latest = found->second.data();
  for (const Lowering& line : found->second) latest = line.since <= opset ? &line : latest;
  return latest;
}

Outputs add_onnx_many(Builder& b, std::string_view op, const Operands& inputs, size_t outputs,
                      Attributes attributes) {
  const Lowering* lowering = find_lowering(op);
  require<UnsupportedError>(lowering != nullptr, "'{}' is not supported", op);
  Node node{.op = std::string(op), .attributes = std::move(attributes)};
  node.inputs.resize(inputs.size());
  node.outputs.resize(outputs);
  return lowering->lower({b, node, kNewestOpset, inputs});
}

DType Context::type_attribute(std::string_view name, DType fallback) const {
  return checked_dtype(integer(name, static_cast<int64_t>(fallback)));
}

std::string_view Context::choice(std::string_view name,
                                 std::initializer_list<std::string_view> choices) const {
  const std::string_view value = attributes().text(name, *choices.begin());
  if (std::ranges::count(choices, value) > 0) return value;
  fail<InvalidModelError>("{} '{}' is unknown; use one of {}", name, value,
                          fmt::to_string(fmt::join(choices, ", ")));
}

size_t Context::axis(int64_t fallback) const {
  return in_context<InvalidModelError>(
      "", [&] { return checked_axis(integer("axis", fallback), rank(0)); });
}

ValueId Context::input(size_t i) const {
  require<InvalidModelError>(has(i), "input {} is missing", i);
  return *inputs[i];
}

std::vector<ValueId> Context::all_inputs() const {
  std::vector<ValueId> values = {input(0)};
  for (size_t i = 1; i < inputs.size(); ++i) values.push_back(input(i));
  return values;
}

Tensor Context::known(size_t i) const {
  constexpr int64_t kMostValues = 1 << 20;
  Tensor tensor = known_value(b, input(i));
  require<UnsupportedError>(tensor.count() <= kMostValues, "input '{}' has too many values",
                            node.inputs[i]);
  return tensor;
}

Tensor Context::known_scalar(size_t i) const {
  require(agree(element_count(shape(i)), 1), "input {} must be one number", i);
  return known(i);
}

Sizes Context::sizes(size_t i) const {
  const std::optional<Sizes> listed = sizes_in(b.graph(), input(i));
  return listed ? *listed : to_sizes(known(i).ints());
}

Size Context::size(size_t i) const {
  require(agree(element_count(shape(i)), 1), "input {} must be one number", i);
  return sizes(i)[0];
}

std::optional<Sizes> Context::sizes(std::string_view attribute, size_t i) const {
  if (!attributes().has(attribute)) return has(i) ? std::optional(sizes(i)) : std::nullopt;
  refuse_input(i, fmt::format("beside attribute '{}'", attribute));
  Sizes values;
  Fields::reading(attributes())(attribute, values);
  return values;
}

std::optional<Ints> Context::ints(std::string_view attribute, size_t i) const {
  const std::optional<Sizes> values = sizes(attribute, i);
  return values ? std::optional(to_ints(*values)) : std::nullopt;
}

void Context::expect_rank(size_t i, size_t least, size_t most) const {
  if (rank(i) >= least && rank(i) <= most) return;
  const std::string_view bound = least == most ? "" : rank(i) < least ? "at least " : "at most ";
  fail("input {} has {} dimensions, but needs {}{}", i, rank(i), bound,
       std::clamp(rank(i), least, most));
}

void Context::expect_shape(size_t i, const Shape& expected) const {
  if (!has(i) || agree(shape(i), expected)) return;
  fail("input {} has shape {}, but needs {}", i, to_string(shape(i)), to_string(expected));
}

void Context::expect_stated(std::string_view name, int64_t actual) const {
  const int64_t stated = integer(name, actual);
  require(stated == actual, "attribute '{}' is {}, but its tensors make it {}", name, stated,
          actual);
}

void Context::refuse_input(size_t i, std::string_view because) const {
  if (!has(i)) return;
  fail<InvalidModelError>("input {} ('{}') has no meaning {}; export the model without it", i,
                          node.inputs[i], because);
}

}  // namespace edgewise::onnx
