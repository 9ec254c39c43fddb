#include "frontend/walker.h"

#include <set>

#include "frontend/understood.h"

namespace edgewise::onnx {
namespace {

/// `node` with the attributes that it takes from the call of its function.
Node with_references(Node node, const Node& call) {
  for (const auto& [name, outer] : std::exchange(node.references, {})) {
    const auto take = [&name = name, &outer = outer](const auto& from, const auto& put) {
      if (const auto found = from.find(outer); found != from.end()) put(name, found->second);
    };
    take(call.attributes.entries(),
         [&](auto& key, auto& value) { node.attributes.set(key, value); });
    take(call.tensor_attributes,
         [&](auto& key, auto& value) { node.tensor_attributes[key] = value; });
    take(call.text_lists, [&](auto& key, auto& value) { node.text_lists[key] = value; });
    take(call.graphs, [&](auto& key, auto& value) { node.graphs[key] = value; });
  }
  return node;
}

std::shared_ptr<const Node> with_defaults(Node call, Node defaults) {
  for (const auto& [name, value] : defaults.attributes.entries()) {
    if (!call.attributes.has(name)) call.attributes.set(name, value);
  }
  call.tensor_attributes.merge(defaults.tensor_attributes);
  call.text_lists.merge(defaults.text_lists);
  call.graphs.merge(defaults.graphs);
  return std::make_shared<const Node>(std::move(call));
}

std::vector<std::optional<ValueId>> all_present(std::span<const ValueId> values) {
  return {values.begin(), values.end()};
}

}  // namespace

Walker::Walker(const Model& model, std::span<const ValueId> inputs)
    : schedules_(std::make_shared<const Schedules>(model)) {
  enter(model, all_present(inputs));
}

std::vector<Port> Walker::walk(Builder& b) {
  for (int64_t steps = 0; scopes_.size() > 1 || !scopes_[0].is_done(); ++steps) {
    try {
      require(steps < 4 * kMaxNodes && std::ssize(b.graph().nodes) < 4 * kMaxNodes,
              "with its loops and functions written out, the model is over the limit of {} nodes; "
              "run the loop's body as a model of its own",
              kMaxNodes);
      step(b);
    } catch (const Error& error) {
      fail("{}: {}", place(), error.what());
    }
  }
  const Outputs values = outputs_of_scope(b);
  std::vector<Port> ports;
  std::set<std::string_view> seen;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = scopes_[0].graph->outputs[i].name;
    if (seen.insert(name).second) ports.push_back({name, values[i]});
  }
  return ports;
}

std::string Walker::place() const {
  std::string text;
  for (const Scope& scope : scopes_) {
    if (scope.is_done()) continue;
    text += fmt::format("{}node '{}' ({})", text.empty() ? "" : ": ", scope.node().name,
                        scope.node().op);
  }
  return text;
}

std::optional<ValueId> Walker::find(Builder& b, const std::string& name) {
  if (name.empty()) return std::nullopt;
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    Scope& scope = scopes_[depth];
    if (const auto known = scope.values.find(name); known != scope.values.end()) {
      return known->second;
    }
    const Tensors& initializers = scope.graph->initializers;
    if (const auto found = initializers.find(name); found != initializers.end()) {
      return scope.values[name] = b.constant(found->second);
    }
    if (scope.is_function) break;
  }
  fail("tensor '{}' is not defined in the model", name);
}

Outputs Walker::outputs_of_scope(Builder& b) {
  Outputs values;
  for (const Declaration& output : scopes_.back().graph->outputs) {
    const std::optional<ValueId> value = find(b, output.name);
    require(value.has_value(), "output '{}' has no value", output.name);
    values.push_back(*value);
  }
  return values;
}

void Walker::step(Builder& b) {
  Scope& scope = scopes_.back();
  if (scope.is_done()) return leave(b);
  // Steps inside a function are told by its call, since that is the node which users see.
  b.set_sources({scope.call != nullptr ? scope.call->name : scope.node().name});
  if (scope.results) return finish_node(b);
  if (!scope.iteration) return start_node(b);
  if (scope.iteration->goes_on(b)) {
    return enter(scope.iteration->body(), all_present(scope.iteration->body_inputs(b)));
  }
  scope.results = std::exchange(scope.iteration, std::nullopt)->finish(b);
}

void Walker::start_node(Builder& b) {
  Scope& scope = scopes_.back();
  std::optional<Node> resolved;
  if (scope.call != nullptr) resolved = with_references(scope.node(), *scope.call);
  const Node& node = resolved ? *resolved : scope.node();
  std::vector<std::optional<ValueId>> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(find(b, name));
  scope.trims.clear();
  const Site site{b, node, scope.opset, inputs, &scope.trims};

  const Model* function = schedules_->function_for(node);
  // The types of the attributes that a call gives are known only here.
  if (resolved && function == nullptr && !is_custom(node)) check_understood(node, scope.opset);
  if (function != nullptr) {
    Node call = node;
    if (scope.call != nullptr) call.name = scope.call->name;
    enter(*function, inputs, with_defaults(std::move(call), function->defaults));
  } else if (full_op(node) == "If") {
    const Model& branch = graph_of(node, is_true(b, site.input(0)) ? "then_branch" : "else_branch");
    require(branch.inputs.empty(), "a branch cannot have inputs");
    enter(branch, {});
  } else if (Iteration::is_loop(node)) {
    scope.iteration = Iteration(site);
  } else {
    scope.results = find_lowering(full_op(node))->lower(site);
  }
}

void Walker::finish_node(Builder& b) {
  Scope& scope = scopes_.back();
  Outputs& results = *scope.results;
  for (; !scope.trims.empty(); scope.trims.pop_back()) {
    const auto [output, axis, count] = scope.trims.back();
    const Tensor* known = b.graph().constant(count);
    if (known == nullptr) throw Undecided{count};
    if (output < results.size())
      results[output] = b.slice(results[output], axis, 0, known->get_int(0));
  }
  const std::vector<std::string>& names = scope.node().outputs;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() || !scope.schedule->last_reads.contains(names[i])) continue;
    require(i < results.size(), "output {} ('{}') is not supported; export the model without it", i,
            names[i]);
    scope.values[names[i]] = results[i];
  }
  scope.results.reset();
  ++scope.position;
}

void Walker::enter(const Model& graph, std::span<const std::optional<ValueId>> inputs,
                   std::shared_ptr<const Node> call) {
  require(scopes_.size() <= kMaxNesting,
          "functions, branches and loops are nested more than {} deep, or a function calls itself",
          kMaxNesting);
  require(inputs.size() <= graph.inputs.size(), "it cannot take {} inputs", inputs.size());
  const bool is_function = call != nullptr;
  const bool inherits = !scopes_.empty();
  if (inherits && !is_function) call = scopes_.back().call;
  Scope scope{&graph, &schedules_->of(graph),
              inherits && graph.opset == 0 ? scopes_.back().opset : graph.opset, std::move(call),
              is_function};
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    require(scope.values.emplace(name, i < inputs.size() ? inputs[i] : std::nullopt).second,
            "input '{}' is declared twice", name);
  }
  scopes_.push_back(std::move(scope));
}

void Walker::leave(Builder& b) {
  Outputs outputs = outputs_of_scope(b);
  scopes_.pop_back();
  Scope& outer = scopes_.back();
  if (outer.iteration) return outer.iteration->take_body_outputs(outputs);
  outer.results = std::move(outputs);
}

void Walker::for_each_value(const std::function<void(ValueId&)>& visit) {
  for (Scope& scope : scopes_) {
    std::erase_if(scope.values, [&](const auto& entry) {
      const auto last = scope.schedule->last_reads.find(entry.first);
      return last == scope.schedule->last_reads.end() || last->second < scope.position;
    });
    for (auto& [name, value] : scope.values) {
      if (value) visit(*value);
    }
    if (scope.iteration) scope.iteration->for_each_value(visit);
    if (scope.results) std::ranges::for_each(*scope.results, visit);
    if (!scope.results) scope.trims.clear();
    for (Trim& trim : scope.trims) visit(trim.count);
  }
}

}  // namespace edgewise::onnx
