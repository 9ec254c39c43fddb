#include "frontend/import.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frontend/iteration.h"
#include "frontend/schedule.h"
#include "frontend/stages.h"
#include "frontend/understood.h"

namespace edgewise::onnx {
namespace {

void check_operators(const Schedules& schedules) {
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const auto& [node, owner] : schedules.nodes()) {
    const std::string op = full_op(*node);
    if (find_lowering(op) != nullptr || op == "If" || Iteration::is_loop(*node) ||
        schedules.function_for(*node) != nullptr) {
      continue;
    }
    unsupported[op].push_back('\'' + node->name + '\'');
  }
  if (!unsupported.empty()) {
    constexpr size_t kNamesShown = 20;
    std::string list;
    for (const auto& [op, names] : unsupported) {
      const size_t shown = std::min(names.size(), kNamesShown);
      list += fmt::format("\n  {}: {}", op, fmt::join(std::span(names).first(shown), ", "));
      if (shown < names.size()) list += fmt::format(" and {} more", names.size() - shown);
    }
    fail(
        "the model has unsupported operators; export it without these nodes, or load a plug-in "
        "that defines them:{}",
        list);
  }
}

void check_node(const Model& model, const Schedules& schedules, const Schedules::Needed& needed) {
  const Node& node = *needed.node;
  if (!node.unreadable.empty()) {
    fail("attribute '{}' has a type that is not supported; export it as a number or a dense tensor",
         node.unreadable[0]);
  }
  if (const Model* function = schedules.function_for(node)) return check_call(node, *function);
  // A custom operator is given all attributes and inputs, and judges them itself.
  if (is_custom(node)) return;
  const int64_t opset = needed.owner->opset != 0 ? needed.owner->opset : model.opset;
  check_version(node, *needed.owner, opset);
  check_understood(node, opset);
}

}  // namespace

void check_supported(const Model& model) {
  const Schedules schedules(model);
  check_operators(schedules);
  require(model.opset != 0, "the ONNX model names no opset; it may be truncated");
  for (const Schedules::Needed& needed : schedules.nodes()) {
    in_context(fmt::format("node '{}' ({})", needed.node->name, full_op(*needed.node)),
               [&] { check_node(model, schedules, needed); });
  }
  for (const Declaration& input : model.inputs) {
    require(dtype_from_code(input.element_type).has_value(),
            "input '{}' is not a tensor of a supported element type (ONNX type {})", input.name,
            input.element_type);
  }
}

std::vector<Declaration> inputs_with(const Model& model, const Shapes& shapes) {
  std::vector<Declaration> inputs = model.inputs;
  for (const auto& [name, sizes] : shapes) {
    const auto input = std::ranges::find(inputs, name, &Declaration::name);
    if (input == inputs.end()) {
      std::vector<std::string_view> names;
      names.reserve(inputs.size());
      for (const Declaration& other : inputs) names.emplace_back(other.name);
      fail("a shape is given for '{}', but the model's inputs are '{}'", name,
           fmt::join(names, "', '"));
    }
    in_context("input '" + name + "'", [&sizes = sizes] { element_count(Shape(sizes)); });
    const auto fits = [](int64_t open, int64_t size) { return open == kDynamic || open == size; };
    if (input->shape && !std::ranges::equal(*input->shape, sizes, fits)) {
      fail("input '{}' must have shape {}, but was given {}", name, to_string(*input->shape),
           to_string(sizes));
    }
    input->shape = Shape(sizes);
  }
  return inputs;
}

bool is_fixed(const Declaration& declaration) {
  return declaration.shape && std::ranges::count(*declaration.shape, kDynamic) == 0;
}

TensorInfo describe(const Declaration& declaration) {
  return {declaration.name, dtype_from_code(declaration.element_type).value_or(DType::kFloat32),
          to_ints(declaration.shape.value_or(Shape{kDynamic}))};
}

Graph import_model(const Model& model, const Shapes& shapes) {
  Stage stage = import_first_stage(model, shapes);
  refuse_stages(stage);
  return std::move(stage.graph);
}

}  // namespace edgewise::onnx
