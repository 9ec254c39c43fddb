#include "frontend/stages.h"

#include <set>

#include "frontend/common.h"
#include "frontend/control_flow.h"
#include "frontend/flatten.h"
#include "frontend/import.h"
#include "frontend/schedule.h"
#include "graph/size_folding.h"

namespace edgewise::onnx {
namespace {

TensorType input_type(const Declaration& input) {
  if (!is_fixed(input)) {
    const std::string shape = to_string(describe(input).shape);
    fail<InputError>(
        "input '{}' has dynamic dimensions, {}; fix them with --shape {}={} (shapes= in Python)",
        input.name, shape, input.name, std::string_view(shape).substr(1, shape.size() - 2));
  }
  return {describe(input).dtype, *input.shape};
}

}  // namespace

/// Lowers the nodes of a model one by one, and steps into functions, branches and loop bodies. It
/// can stop in front of any node, be copied, and go on in another graph.
class Importer {
 public:
  /// `model` must outlive the importer and its copies. It gets one value for each input.
  Importer(const Model& model, const Operands& inputs, bool may_roll, bool keeps_blocks = false)
      : schedules_(std::make_shared<const Schedules>(model)),
        may_roll_(may_roll),
        keeps_blocks_(keeps_blocks) {
    enter(model, inputs);
  }

  /// Goes on to the end, and gives the model's outputs. If it throws ValueNeeded instead, it can be
  /// called again once that value is a constant.
  std::vector<Port> run(Builder& b) {
    for (int64_t steps = 0; scopes_.size() > 1 || !scopes_[0].is_done(); ++steps) {
      try {
        require<UnsupportedError>(
            steps < 4 * kMaxNodes && std::ssize(b.graph().nodes) < 4 * kMaxNodes,
            "with its loops and functions written out, the model is over the limit of {} nodes; "
            "run the loop's body as a model of its own",
            kMaxNodes);
        step(b);
      } catch (const Error&) {
        rethrow_in(place());
      }
    }
    const Outputs values = outputs_of_scope(b);
    std::vector<Port> ports;
    std::set<std::string_view> seen;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = scopes_[0].graph->outputs[i].name;
      require<UnsupportedError>(!containers_.contains(values[i]),
                                "output '{}' is a sequence or an optional; export it as tensors",
                                name);
      if (seen.insert(name).second) ports.push_back({name, values[i]});
    }
    return ports;
  }

  /// Such as "node 'a' (Reshape)", for the node in front of which it stands.
  std::string place() const {
    std::string text;
    for (const Scope& scope : scopes_) {
      if (scope.is_done()) continue;
      text += fmt::format("{}node '{}' ({})", text.empty() ? "" : ": ", scope.node().name,
                          scope.node().op);
    }
    return text;
  }

  /// Forgets the tensors that will not be read again, and hands on the others.
  Packer pack(Graph& graph, ValueId needed) {
    Packer packer(graph, needed, std::move(containers_));
    for (Scope& scope : scopes_) {
      packer.note(fmt::format("{} {} {} {}", static_cast<const void*>(scope.graph), scope.position,
                              scope.results.has_value(), scope.deferred.trims.size()));
      scope.constants.clear();
      std::erase_if(scope.values, [&](const auto& entry) {
        const auto last = scope.schedule->last_reads.find(entry.first);
        return last == scope.schedule->last_reads.end() || last->second < scope.position;
      });
      for (auto& [name, value] : scope.values) {
        packer.note(name);
        if (value) packer.pack(*value);
      }
      if (scope.deferred.flow) scope.deferred.flow->pack(packer);
      for (size_t i = 0; scope.results && i < scope.results->size(); ++i) {
        packer.pack((*scope.results)[i]);
      }
      for (Trim& trim : scope.deferred.trims) packer.pack(trim.count);
    }
    containers_ = std::move(packer.containers);
    return packer;
  }

 private:
  /// A graph that is being imported.
  struct Scope {
    const Model* graph;
    const Schedule* schedule;
    int64_t opset;
    /// The call of the innermost function; null outside of all.
    std::shared_ptr<const Node> call;
    /// A function sees nothing of its caller's.
    bool is_function = false;
    /// Optional inputs that a caller left out have no value.
    std::map<std::string, std::optional<ValueId>, std::less<>> values;
    /// The initializers that this stage has read.
    std::map<std::string, ValueId> constants;
    size_t position = 0;

    // Of the node at that position.
    Deferred deferred;
    /// Its outputs, while some have yet to be trimmed.
    std::optional<Outputs> results;

    bool is_done() const { return position == schedule->nodes.size(); }
    const Node& node() const { return *schedule->nodes[position]; }
  };

  std::optional<ValueId> find(Builder& b, const std::string& name) {
    if (name.empty()) return std::nullopt;
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      Scope& scope = scopes_[depth];
      if (const auto known = scope.values.find(name); known != scope.values.end()) {
        return known->second;
      }
      const Tensors& initializers = scope.graph->initializers;
      if (const auto found = initializers.find(name); found != initializers.end()) {
        const auto [constant, is_new] = scope.constants.try_emplace(name);
        return constant->second = is_new ? b.constant(found->second) : constant->second;
      }
      if (scope.is_function) break;
    }
    fail<InvalidModelError>("tensor '{}' is not defined in the model", name);
  }

  Outputs outputs_of_scope(Builder& b) {
    Outputs values;
    for (const Declaration& output : scopes_.back().graph->outputs) {
      const std::optional<ValueId> value = find(b, output.name);
      require<InvalidModelError>(value.has_value(), "output '{}' has no value", output.name);
      values.push_back(*value);
    }
    return values;
  }

  void step(Builder& b) {
    Scope& scope = scopes_.back();
    if (scope.is_done()) return leave(b);
    // Steps inside a function are told by its call, since that is the node which users see.
    b.set_sources({scope.call != nullptr ? scope.call->name : scope.node().name});
    if (scope.results) return finish_node(b);
    std::optional<ControlFlow>& flow = scope.deferred.flow;
    if (!flow) return start_node(b);
    if (flow->goes_on(b, may_roll_)) return enter(*flow->body, flow->body_inputs(b));
    scope.results = std::exchange(flow, std::nullopt)->finish(b);
  }

  void start_node(Builder& b) {
    Scope& scope = scopes_.back();
    std::optional<Node> resolved;
    if (scope.call != nullptr) resolved = with_references(scope.node(), *scope.call);
    const Node& node = resolved ? *resolved : scope.node();
    Operands inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = find(b, node.inputs[i]);

    if (const Model* function = schedules_->function_for(node)) {
      auto call = std::make_shared<Node>(with_defaults(node, *function));
      if (scope.call != nullptr) call->name = scope.call->name;
      return enter(*function, inputs, call);
    }
    const Lowering& lowering = *find_lowering(full_op(node), scope.opset);
    // The types of the attributes that a call gives are known only here.
    if (resolved) check_signature(node, lowering);
    const auto is_container = [&](std::optional<ValueId> x) {
      return x && containers_.contains(*x);
    };
    require<InvalidModelError>(
        std::ranges::none_of(inputs, is_container) || takes_containers(lowering.op),
        "it takes tensors, but is given a sequence or an empty optional");
    scope.deferred.containers = &containers_;
    scope.deferred.inline_graph = std::bind_front(&Importer::inline_graph, this, std::ref(b));
    scope.results = lowering.lower({b, node, scope.opset, inputs, &scope.deferred, keeps_blocks_});
    if (scope.deferred.flow) scope.results.reset();
  }

  Outputs inline_graph(Builder& b, const Model& graph, const Operands& inputs) {
    const size_t depth = scopes_.size();
    enter(graph, inputs);
    try {
      while (scopes_.size() > depth + 1 || !scopes_.back().is_done()) step(b);
    } catch (const ValueNeeded&) {
      fail<UnsupportedError>("within an attribute of this operator, no size may depend on data");
    }
    Outputs outputs = outputs_of_scope(b);
    scopes_.pop_back();
    b.set_sources({scopes_.back().call ? scopes_.back().call->name : scopes_.back().node().name});
    return outputs;
  }

  void finish_node(Builder& b) {
    Scope& scope = scopes_.back();
    Outputs& results = *scope.results;
    for (std::vector<Trim>& trims = scope.deferred.trims; !trims.empty(); trims.pop_back()) {
      const auto [output, axis, count] = trims.back();
      if (output >= scope.node().outputs.size()) continue;
      const std::optional<Sizes> sizes = sizes_in(b.graph(), count);
      if (!sizes) throw ValueNeeded{count};
      results[output] = b.slice(results[output], axis, 0,
                                clamp(sizes->front(), 0, b.shape(results[output])[axis]));
    }
    const std::vector<std::string>& names = scope.node().outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty() || !scope.schedule->last_reads.contains(names[i])) continue;
      require<UnsupportedError>(i < results.size(),
                                "output {} ('{}') is not supported; export the model without it", i,
                                names[i]);
      scope.values[names[i]] = results[i];
    }
    scope.results.reset();
    ++scope.position;
  }

  void enter(const Model& graph, const Operands& inputs,
             const std::shared_ptr<const Node>& call = {}) {
    require<InvalidModelError>(
        scopes_.size() <= kMaxNesting,
        "functions, branches and loops are nested more than {} deep, or a function calls itself",
        kMaxNesting);
    require<InvalidModelError>(inputs.size() <= graph.inputs.size(), "it cannot take {} inputs",
                               inputs.size());
    Scope scope{&graph, &schedules_->of(graph), graph.opset, call, call != nullptr};
    if (!scopes_.empty() && graph.opset == 0) scope.opset = scopes_.back().opset;
    if (!scopes_.empty() && call == nullptr) scope.call = scopes_.back().call;
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const std::string& name = graph.inputs[i].name;
      require<InvalidModelError>(
          scope.values.emplace(name, i < inputs.size() ? inputs[i] : std::nullopt).second,
          "input '{}' is declared twice", name);
    }
    scopes_.push_back(std::move(scope));
  }

  void leave(Builder& b) {
    Outputs outputs = outputs_of_scope(b);
    scopes_.pop_back();
    Scope& outer = scopes_.back();
    if (outer.deferred.flow) return outer.deferred.flow->take_body_outputs(b, outputs);
    outer.results = std::move(outputs);
  }

  std::shared_ptr<const Schedules> schedules_;
  bool may_roll_;
  bool keeps_blocks_;
  Containers containers_;
  /// References to them stay valid while it steps into others.
  std::deque<Scope> scopes_;
};

namespace {

/// Makes outputs of all that the stage computes and the rest of the model will read.
void end_early(Stage& stage, Importer importer, ValueId needed) {
  const std::string asker = importer.place();
  Packer packer = importer.pack(stage.graph, needed);
  const bool is_known = sizes_in(stage.graph, needed).has_value();
  require<UnsupportedError>(is_known || packer.exit.decider,
                            "{}: an input must be known at compile time; export it as a constant",
                            asker);
  stage.links.exit = std::move(packer.exit);
  stage.remainder = std::make_shared<const Remainder>(Remainder{
      std::make_shared<const Importer>(std::move(importer)), std::move(packer.baggage), asker});
}

/// Requires a stage that has its inputs. An error that has no kind yet gets `Kind`.
template <typename Kind>
Stage complete(Stage stage, Importer importer) {
  try {
    Builder builder(stage.graph);
    stage.graph.outputs = in_context<Kind>("", [&] { return importer.run(builder); });
  } catch (const ValueNeeded& needed) {
    end_early(stage, std::move(importer), needed.value);
  }
  stage.graph = without_dead_code(stage.graph);
  return stage;
}

Stage start(const Model& model, const Shapes& shapes, const Ranges& open, bool may_roll) {
  check_supported(model);
  Stage stage;
  Graph& graph = stage.graph;
  std::vector<std::optional<int64_t>>& parameters = stage.links.parameters;
  for (const Declaration& input : inputs_with(model, shapes)) {
    TensorType type = input_type(input);
    const auto ranges = open.find(input.name);
    parameters.emplace_back(type.rank());
    for (size_t axis = 0; Size & size : type.shape) {
      const SizeRange range = ranges == open.end() ? SizeRange{0, 0} : ranges->second.at(axis++);
      if (range.least == range.most || size == 0) {
        parameters.emplace_back(size);
        continue;
      }
      parameters.emplace_back();
      if (graph.symbols == nullptr) graph.symbols = std::make_shared<Symbols>();
      size =
          graph.symbols->add_symbol(size, {range.least, std::min(range.most, Bounds::kFarthest)});
    }
    graph.add_input(input.name, type);
  }
  Operands inputs;
  for (const Port& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    inputs.emplace_back(type.count() == 0 ? graph.add_constant(Tensor(type)) : input.value);
  }
  // Where the caller has chosen sizes, shapes that do not fit are most likely the fault of those.
  const auto finish = std::ranges::all_of(model.inputs, is_fixed) ? complete<InvalidModelError>
                                                                  : complete<InputError>;
  return finish(std::move(stage), Importer(model, inputs, may_roll));
}

}  // namespace

Stage import_first_stage(const Model& model, const Shapes& shapes) {
  return start(model, shapes, {}, false);
}

Stage import_first_stage(const Model& model, const Shapes& shapes, const Ranges& open) {
  return start(model, shapes, open, true);
}

Stage import_next_stage(const Remainder& remainder, std::span<const int64_t> arguments,
                        bool is_exact) {
  Stage stage;
  remainder.baggage.unpack(arguments, is_exact, stage.graph, stage.links);
  return complete<InputError>(std::move(stage), *remainder.importer);
}

std::vector<Port> import_into(Builder& b, const Model& model, std::span<const ValueId> inputs,
                              bool keeps_blocks) {
  Importer importer(model, {inputs.begin(), inputs.end()}, false, keeps_blocks);
  try {
    return importer.run(b);
  } catch (const ValueNeeded&) {
    fail<UnsupportedError>(
        "{}: a size or a branch depends on the tokens, which is not supported "
        "in a language model",
        importer.place());
  }
}

void refuse_stages(const Stage& stage) {
  if (stage.remainder == nullptr) return;
  fail<UnsupportedError>(
      "{}: it depends on the values of the model's inputs, but here it must be known at compile "
      "time; export the model with that as a constant",
      stage.remainder->asker);
}

}  // namespace edgewise::onnx
