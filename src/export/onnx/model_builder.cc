#include "export/onnx/model_builder.h"

namespace edgewise::onnx {

ModelBuilder::ModelBuilder(std::vector<Declaration> inputs, std::vector<Declaration> outputs) {
  model_.opset = kOldestOpset;
  model_.inputs = std::move(inputs);
  model_.outputs = std::move(outputs);
  for (const Declaration& input : model_.inputs) taken_.insert(input.name);
  for (const Declaration& output : model_.outputs) taken_.insert(output.name);
}

std::string ModelBuilder::unique(const std::string& wanted) {
  std::string name = wanted;
  for (int i = 2; !taken_.insert(name).second; ++i) name = fmt::format("{}_{}", wanted, i);
  return name;
}

Name ModelBuilder::add_named(const std::string& name, std::string_view op, std::vector<Name> inputs,
                             Attributes attributes) {
  Node& node = model_.nodes.emplace_back();
  node.name = unique(name);
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
  return node.outputs.emplace_back(unique(node.name + "_output"));
}

Name ModelBuilder::add(std::string_view op, std::vector<Name> inputs, Attributes attributes) {
  return add_named(fmt::format("{}/{}", stem_, op), op, std::move(inputs), std::move(attributes));
}

Name ModelBuilder::add_main(std::string_view op, std::vector<Name> inputs, Attributes attributes) {
  return add_named(stem_, op, std::move(inputs), std::move(attributes));
}

Name ModelBuilder::constant(const Tensor& tensor, std::string_view role, int64_t packed) {
  Name name = unique(fmt::format("{}.{}", stem_, role));
  model_.initializers.emplace(name, tensor);
  if (packed != 0) model_.packed.emplace(name, packed);
  return name;
}

Name ModelBuilder::scalar(DType dtype, double value, std::string_view role) {
  return constant(Tensor::filled({dtype, {}}, value), role);
}

Name ModelBuilder::list(std::span<const int64_t> values, std::string_view role) {
  return constant(Tensor::of_ints({std::ssize(values)}, values), role);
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
