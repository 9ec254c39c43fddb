#include "frontend/flatten.h"

#include "frontend/schedule.h"

namespace edgewise::onnx {
namespace {

/// Gives `to` the attribute `source` of `from`, if there is one, as `name`.
void copy_attribute(const Node& from, const std::string& source, Node& to,
                    const std::string& name) {
  const auto copy = [&](auto map) {
    if ((from.*map).contains(source)) (to.*map)[name] = (from.*map).at(source);
  };
  if (from.attributes.has(source)) to.attributes.set(name, from.attributes.entries().at(source));
  copy(&Node::tensor_attributes), copy(&Node::text_lists), copy(&Node::graphs);
}

class Flattener {
 public:
  explicit Flattener(const Model& model) : main_(model), schedules_(model) {
    for (const Declaration& input : model.inputs) tensors_.insert(input.name);
    for (const auto& entry : model.initializers) tensors_.insert(entry.first);
    for (const Node& node : model.nodes) tensors_.insert(node.outputs.begin(), node.outputs.end());
  }

  Model flatten() {
    Model flat = copy_graph({&main_});
    flat.opset = main_.opset;
    flat.other_opsets = main_.other_opsets;
    for (const auto& [name, function] : main_.functions) {
      flat.other_opsets.insert(function->other_opsets.begin(), function->other_opsets.end());
    }
    for (const Declaration& input : main_.optional_inputs) {
      if (flat.initializers.contains(input.name)) flat.optional_inputs.push_back(input);
    }
    return flat;
  }

 private:
  /// A graph or a function that is being copied.
  struct Scope {
    std::string renamed(const std::string& name) const {
      return names.contains(name) ? names.at(name) : name;
    }

    const Model* graph;
    /// Of the innermost function; null outside of all.
    const Node* call = nullptr;
    size_t depth = 0;
    std::map<std::string, std::string> names;
  };

  std::string define(const std::string& name, Scope& scope) {
    if (name.empty() || scope.graph == &main_) return name;
    return scope.names[name] = take_name(name, tensors_);
  }

  Model copy_graph(Scope scope) {
    Model copy{.inputs = scope.graph->inputs, .outputs = scope.graph->outputs};
    for (Declaration& input : copy.inputs) input.name = define(input.name, scope);
    copy_nodes(scope, copy);
    for (Declaration& output : copy.outputs) output.name = scope.renamed(output.name);
    return copy;
  }

  void copy_nodes(Scope& scope, Model& into) {
    require<InvalidModelError>(scope.depth <= kMaxNesting && std::ssize(nodes_) <= 4 * kMaxNodes,
                               "its functions are nested too deeply, or one calls itself");
    const Schedule& schedule = schedules_.of(*scope.graph);
    for (const auto& [name, tensor] : scope.graph->initializers) {
      if (!schedule.last_reads.contains(name)) continue;
      const std::string own = define(name, scope);
      into.initializers.emplace(own, tensor);
      if (scope.graph->packed.contains(name)) into.packed[own] = scope.graph->packed.at(name);
    }
    for (const Node* original : schedule.nodes) {
      Node node = scope.call != nullptr ? with_references(*original, *scope.call) : *original;
      if (scope.call != nullptr) node.name = scope.call->name + '/' + node.name;
      for (std::string& input : node.inputs) input = scope.renamed(input);
      for (std::string& output : node.outputs) output = define(output, scope);
      if (const Model* function = schedules_.function_for(node)) {
        write_out(with_defaults(std::move(node), *function), *function, scope.depth, into);
        continue;
      }
      for (auto& [name, body] : node.graphs) {
        body = std::make_shared<Model>(
            copy_graph({body.get(), scope.call, scope.depth + 1, scope.names}));
      }
      add(std::move(node), into);
    }
  }

  void write_out(const Node& call, const Model& function, size_t depth, Model& into) {
    Scope scope{&function, &call, depth + 1};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.names[function.inputs[i].name] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    copy_nodes(scope, into);
    for (size_t i = 0; i < std::min(call.outputs.size(), function.outputs.size()); ++i) {
      if (call.outputs[i].empty()) continue;
      add({call.name, "Identity", "", {scope.renamed(function.outputs[i].name)}, {call.outputs[i]}},
          into);
    }
  }

  void add(Node node, Model& into) {
    node.name = take_name(node.name, nodes_);
    into.nodes.push_back(std::move(node));
  }

  const Model& main_;
  Schedules schedules_;
  // The names that are taken.
  std::set<std::string> tensors_;
  std::set<std::string> nodes_;
};

}  // namespace

Node with_defaults(Node call, const Model& function) {
  const AttributeTypes given = attribute_types(call);
  for (const auto& [name, type] : attribute_types(function.defaults)) {
    if (!given.contains(name)) copy_attribute(function.defaults, name, call, name);
  }
  return call;
}

Node with_references(Node node, const Node& call) {
  for (const auto& [name, source] : std::exchange(node.references, {})) {
    copy_attribute(call, source, node, name);
  }
  return node;
}

std::string take_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int i = 2; !taken.insert(name).second; ++i) name = fmt::format("{}_{}", wanted, i);
  return name;
}

Model flatten(const Model& model) { return Flattener(model).flatten(); }

}  // namespace edgewise::onnx
