#include "quantize/source/editor.h"

#include "base/checksum.h"
#include "frontend/flatten.h"
#include "frontend/lowering.h"

namespace edgewise::quant {

ModelIndex::ModelIndex(const onnx::Model& model) : opset_(model.opset) { add(model); }

void ModelIndex::add(const onnx::Model& graph) {
  constants_.insert(graph.initializers.begin(), graph.initializers.end());
  const auto is_known = [&](const std::string& name) {
    return name.empty() || constants_.contains(name) || foldable_.contains(name);
  };
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [name, body] : node.graphs) add(*body);
    positions_[node.name] = entries_.size();
    entries_.push_back({&node, &graph});
    for (const std::string& input : node.inputs) readers_[input].push_back(entries_.back());
    if (node.graphs.empty() && node.outputs.size() == 1 && !onnx::takes_containers(node.op) &&
        std::ranges::all_of(node.inputs, is_known)) {
      foldable_[node.outputs[0]] = &node;
    }
    // It takes containers too, but is common between an initializer and its second reader.
    if (node.op == "Identity" && is_known(node.inputs.at(0))) foldable_[node.outputs[0]] = &node;
  }
  for (const onnx::Declaration& output : graph.outputs) outputs_.insert(output.name);
}

std::span<const ModelIndex::Entry> ModelIndex::readers(const std::string& tensor) const {
  const auto found = readers_.find(tensor);
  return found == readers_.end() ? std::span<const Entry>() : found->second;
}

std::optional<Tensor> ModelIndex::constant(const std::string& tensor) const {
  if (constants_.contains(tensor)) return constants_.at(tensor);
  if (!foldable_.contains(tensor)) return std::nullopt;
  const onnx::Node& node = *foldable_.at(tensor);
  if (node.op == "Identity") return constant(node.inputs[0]);
  Graph graph;
  Builder builder(graph);
  onnx::Operands inputs;
  for (const std::string& name : node.inputs) {
    const std::optional<Tensor> known = constant(name);
    if (!known && !name.empty()) return std::nullopt;
    inputs.push_back(known ? std::optional(builder.constant(*known)) : std::nullopt);
  }
  try {
    const onnx::Lowering& lowering = *onnx::find_lowering(onnx::full_op(node), opset_);
    const Tensor* result = graph.constant(lowering.lower({builder, node, opset_, inputs})[0]);
    return result != nullptr ? std::optional(constants_[tensor] = *result) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // It needs the importer's help, so it is left to that.
  }
}

onnx::Model Editor::edit(const onnx::Model& model,
                         const std::function<void(Editor&, onnx::Node)>& visit) {
  Editor editor;
  editor.reserve_names(model);
  editor.copy(model, editor.result_, visit);
  return onnx::flatten(editor.result_);
}

void Editor::reserve_names(const onnx::Model& graph) {
  for (const onnx::Declaration& input : graph.inputs) taken_.insert(input.name);
  for (const auto& entry : graph.initializers) taken_.insert(entry.first);
  for (const onnx::Node& node : graph.nodes) {
    taken_.insert(node.name);
    taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, body] : node.graphs) reserve_names(*body);
  }
}

void Editor::copy(const onnx::Model& from, onnx::Model& to,
                  const std::function<void(Editor&, onnx::Node)>& visit) {
  to = from;
  for (onnx::Node& node : std::exchange(to.nodes, {})) {
    for (auto& [name, body] : node.graphs) {
      const auto changed = std::make_shared<onnx::Model>();
      copy(*body, *changed, visit);
      body = changed;
    }
    from_ = &from, to_ = &to, stem_ = node.name;
    visit(*this, std::move(node));
  }
}

std::string Editor::add(std::string_view op, std::vector<std::string> inputs,
                        Attributes attributes) {
  const std::string name = onnx::take_name(fmt::format("{}/{}", stem_, op), taken_);
  std::string output = onnx::take_name(name + "_output", taken_);
  put({name, std::string(op), "", std::move(inputs), {output}, std::move(attributes)});
  return output;
}

void Editor::extend(const std::function<void(const std::string&)>& chain) {
  const std::string inner = onnx::take_name(stem_ + "_output", taken_);
  const std::string outer = std::exchange(last().outputs[0], inner);
  chain(inner);
  last().outputs[0] = outer;
}

std::string Editor::constant(const Tensor& tensor, std::string_view role, int64_t element_type) {
  std::string name = onnx::take_name(fmt::format("{}.{}", stem_, role), taken_);
  result_.initializers.emplace(name, tensor);
  if (onnx::is_4_bit(element_type)) result_.packed.emplace(name, element_type);
  return name;
}

onnx::Model with_shared_constants(onnx::Model model) {
  constexpr int64_t kLeastBytes = 1024;
  std::map<std::pair<ContentKey, std::string>, std::string> firsts;
  std::map<std::string, std::string> twins;
  for (const auto& [name, tensor] : model.initializers) {
    const bool is_input =
        std::ranges::count(model.optional_inputs, name, &onnx::Declaration::name) > 0;
    if (tensor.type().bytes() < kLeastBytes || model.packed.contains(name) || is_input) continue;
    const Tensor dense = tensor.dense();
    const ContentKey content(std::span(dense.storage(), dense.type().bytes()));
    const auto [first, is_new] = firsts.try_emplace({content, to_string(tensor.type())}, name);
    if (!is_new) twins[name] = first->second;
  }
  if (twins.empty()) return model;
  return Editor::edit(model, [&](Editor& editor, onnx::Node node) {
    for (std::string& input : node.inputs) input = twins.contains(input) ? twins.at(input) : input;
    editor.put(std::move(node));
  });
}

}  // namespace edgewise::quant
