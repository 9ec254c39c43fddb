#include "export/onnx/model_builder.h"

namespace edgewise::onnx {

ModelBuilder::ModelBuilder(std::vector<Declaration> inputs, std::vector<Declaration> outputs)
    : model_{.opset = kOldestOpset, .inputs = std::move(inputs), .outputs = std::move(outputs)} {
  for (const Declaration& input : model_.inputs) taken_.insert(input.name);
  for (const Declaration& output : model_.outputs) taken_.insert(output.name);
}

std::string ModelBuilder::unique(const std::string& wanted) {
  std::string name = wanted;
  for (int i = 2; !taken_.insert(name).second; ++i) name = fmt::format("{}_{}", wanted, i);
  return name;
}

Name ModelBuilder::add_named(const std::string& name, std::string_view op, const Names& inputs,
                             const Attributes& attributes) {
  const std::string own = unique(name), output = unique(own + "_output");
  model_.nodes.push_back({own, std::string(op), "", inputs, {output}, attributes});
  return model_.nodes.back().outputs[0];
}

Name ModelBuilder::constant(const Tensor& tensor, std::string_view role, int64_t element_type) {
  Name name = unique(fmt::format("{}.{}", stem_, role));
  model_.initializers.emplace(name, tensor);
  if (is_4_bit(element_type)) model_.packed.emplace(name, element_type);
  return name;
}

Model ModelBuilder::finish(std::span<const Name> results) && {
  std::set<Name> computed;
  for (const Node& node : model_.nodes) computed.insert(node.outputs[0]);

  // A node's result takes the name of the first output that it is. Any other needs an Identity.
  std::map<Name, Name> renamed;
  for (size_t i = 0; i < results.size(); ++i) {
    const Name& output = model_.outputs[i].name;
    if (results[i] == output) continue;
    if (computed.contains(results[i]) && renamed.emplace(results[i], output).second) continue;
    set_stem(output);
    renamed.emplace(add("Identity", {results[i]}), output);
  }
  const auto rename = [&](Name& name) {
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
  };
  for (Node& node : model_.nodes) {
    std::ranges::for_each(node.inputs, rename);
    rename(node.outputs[0]);
  }
  return std::move(model_);
}

}  // namespace edgewise::onnx
