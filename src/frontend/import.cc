#include "frontend/import.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frontend/lowering.h"
#include "frontend/schedule.h"
#include "frontend/stages.h"

namespace edgewise::onnx {
namespace {

void check_operators(const Schedules& schedules) {
  constexpr size_t kNamesShown = 20;
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const auto& [node, owner] : schedules.nodes()) {
    if (find_lowering(full_op(*node)) == nullptr && schedules.function_for(*node) == nullptr) {
      unsupported[full_op(*node)].push_back('\'' + node->name + '\'');
    }
  }
  std::string list;
  for (const auto& [op, names] : unsupported) {
    const size_t shown = std::min(names.size(), kNamesShown);
    list += fmt::format("\n  {}: {}", op, fmt::join(std::span(names).first(shown), ", "));
    if (shown < names.size()) list += fmt::format(" and {} more", names.size() - shown);
  }
  require<UnsupportedError>(list.empty(),
                            "the model has unsupported operators; export it without these nodes, "
                            "or load a plug-in that defines them:{}",
                            list);
}

void check_names(const Node& node, const AttributeTypes& known) {
  for (const auto& [name, type] : attribute_types(node)) {
    // ONNX leaves names that start with two underscores to the notes of tools.
    if (known.contains(name) || name.starts_with("__")) continue;
    std::string list;
    for (const auto& entry : known) list += (list.empty() ? "" : ", ") + entry.first;
    fail<UnsupportedError>(
        "attribute '{}' is not supported; export the model without it. The operator takes {}", name,
        list.empty() ? "no attributes" : list);
  }
}

/// `owner` is the model or the function that holds the node.
void check_version(const Node& node, const Model& owner, int64_t opset, const Lowering& lowering) {
  if (!node.domain.empty()) {
    const auto named = owner.other_opsets.find(node.domain);
    if (named == owner.other_opsets.end() || named->second == 1) return;
    fail<UnsupportedError>(
        "it is of opset {} of {}, but only opset 1 is implemented; use the model as it was before "
        "ONNX Runtime optimized it",
        named->second, node.domain);
  }
  require<UnsupportedError>(
      opset >= lowering.oldest,
      "opset {} is too old; convert the model to opset {} or later with onnx.version_converter",
      opset, kOldestOpset);
  require<UnsupportedError>(
      opset <= lowering.until,
      "it is of opset {}, but the operator is implemented up to opset {}; export the model for "
      "that opset, or convert it with onnx.version_converter",
      opset, lowering.until);
}

void check_node(const Node& node, const Model& owner, int64_t opset, const Model* function) {
  if (!node.unreadable.empty()) {
    fail<UnsupportedError>(
        "attribute '{}' has a type that is not supported; export it as a number or a dense tensor",
        node.unreadable[0]);
  }
  if (function != nullptr) {
    AttributeTypes known = attribute_types(function->defaults);
    for (const std::string& name : function->parameters) known.emplace(name, "");
    return check_names(node, known);
  }
  const Lowering& lowering = *find_lowering(full_op(node), opset);
  if (!lowering.is_custom()) check_version(node, owner, opset, lowering);
  check_signature(node, lowering);
}

}  // namespace

void check_signature(const Node& node, const Lowering& lowering) {
  if (lowering.is_custom()) return;
  AttributeTypes known;
  for (std::string_view rest = lowering.attributes; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    const size_t colon = word.find(':');
    known.emplace(word.substr(0, colon), colon == word.npos ? "" : word.substr(colon + 1));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  check_names(node, known);
  // A lowering looks for an attribute among those of one type, and would miss it among the others.
  for (const auto& [name, type] : attribute_types(node)) {
    require<InvalidModelError>(
        name.starts_with("__") || type == "reference" || type == known.find(name)->second,
        "attribute '{}' has the wrong type", name);
  }
  for (size_t i = lowering.inputs; i < node.inputs.size(); ++i) {
    require<UnsupportedError>(node.inputs[i].empty(),
                              "input {} ('{}') is not supported; export the model without it. The "
                              "operator takes at most {}",
                              i, node.inputs[i], lowering.inputs);
  }
}

void check_supported(const Model& model) {
  const Schedules schedules(model);
  check_operators(schedules);
  require<InvalidModelError>(model.opset != 0,
                             "the ONNX model names no opset; it may be truncated");
  for (const Schedules::Needed& each : schedules.nodes()) {
    const Node& node = *each.node;
    const int64_t opset = each.owner->opset != 0 ? each.owner->opset : model.opset;
    in_context(fmt::format("node '{}' ({})", node.name, full_op(node)),
               [&] { check_node(node, *each.owner, opset, schedules.function_for(node)); });
  }
  for (const Declaration& input : model.inputs) {
    require<UnsupportedError>(
        dtype_from_code(input.element_type).has_value(),
        "input '{}' is not a tensor of a supported element type (ONNX type {})", input.name,
        input.element_type);
  }
}

std::vector<Declaration> inputs_with(const Model& model, const Shapes& shapes) {
  std::vector<Declaration> inputs = model.inputs;
  for (const auto& [name, sizes] : shapes) {
    const auto input = std::ranges::find(inputs, name, &Declaration::name);
    if (input == inputs.end()) {
      std::vector<std::string> names(inputs.size());
      std::ranges::transform(inputs, names.begin(), &Declaration::name);
      fail<InputError>("a shape is given for '{}', but the model's inputs are '{}'", name,
                       fmt::join(names, "', '"));
    }
    in_context<InputError>("input '" + name + "'",
                           [&sizes = sizes] { element_count(Shape(sizes)); });
    const auto fits = [](int64_t open, int64_t size) { return open == kDynamic || open == size; };
    if (input->shape && !std::ranges::equal(*input->shape, sizes, fits)) {
      fail<InputError>("input '{}' must have shape {}, but was given {}", name,
                       to_string(*input->shape), to_string(sizes));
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

std::vector<int64_t> plausible_shape(std::vector<int64_t> shape, size_t guess) {
  struct Guess {
    int64_t height;
    int64_t pixels;
    int64_t length;
    /// Otherwise the batch is axis 0. A recurrent state has it later.
    bool batch_is_first_open;
  };
  // The last two are for lines of text.
  constexpr Guess kAll[kGuesses] = {{224, 224, 128, false},
                                    {256, 256, 512, false},
                                    {224, 224, 512, true},
                                    {48, 320, 64, false},
                                    {32, 320, 32, false}};
  constexpr int64_t kMostChannels = 4;
  const auto [height, pixels, length, batch_is_first_open] = kAll[guess];
  const auto batch = batch_is_first_open ? std::ranges::find(shape, kDynamic) : shape.begin();
  if (batch == shape.end()) return shape;
  if (shape.size() > 1 && *batch == kDynamic) *batch = 1;
  const bool is_image = shape.size() >= 4;
  const bool has_channels_last = shape.back() > 0 && shape.back() <= kMostChannels;
  if (is_image && shape[1] == kDynamic && !has_channels_last) shape[1] = 3;
  if (is_image)
    std::replace(shape.begin() + (has_channels_last ? 1 : 2),
                 shape.end() - (has_channels_last ? 2 : 1), kDynamic, height);
  std::ranges::replace(shape, kDynamic, is_image ? pixels : length);
  return shape;
}

Graph import_model(const Model& model, const Shapes& shapes) {
  Stage stage = import_first_stage(model, shapes);
  refuse_stages(stage);
  return std::move(stage.graph);
}

}  // namespace edgewise::onnx
