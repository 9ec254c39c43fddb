#include "plan/runtime.h"

#include <set>

#include "graph/builder.h"

namespace edgewise {
namespace {

/// A segment as a graph of its own. Images cross between segments with their channels last, which
/// is how every runtime likes them.
class Part {
 public:
  explicit Part(const Graph& whole) : graph{.symbols = whole.symbols}, whole_(whole) {}

  void add_node(const Node& original) {
    Node node = original;
    for (ValueId& input : node.inputs) input = find(input);
    const Node& added = graph.add_node(std::move(node), whole_.types(original.outputs));
    for (size_t i = 0; i < added.outputs.size(); ++i) own_[original.outputs[i]] = added.outputs[i];
  }

  void add_output(ValueId value, bool crosses) {
    ValueId own = find(value);
    if (crosses && is_image(value)) own = Builder(graph).transpose(own, channels_last_order(4));
    graph.outputs.push_back({fmt::format("output_{}", graph.outputs.size()), own});
  }

  Graph graph;
  /// The whole graph's value for each input, and for each constant.
  std::vector<ValueId> inputs;
  std::map<ValueId, ValueId> constants;

 private:
  bool is_image(ValueId value) const {
    return whole_.type(value).rank() == 4 && whole_.producer(value) != nullptr;
  }

  ValueId find(ValueId value) {
    if (const auto known = own_.find(value); known != own_.end()) return known->second;
    if (whole_.constant(value) != nullptr) {
      own_[value] = graph.add_value(whole_.values[value]);
      constants[own_[value]] = value;
    } else if (const Node* view = whole_.producer(value, Op::kView)) {
      add_node(*view);
    } else {
      own_[value] = add_input(value);
    }
    return own_[value];
  }

  ValueId add_input(ValueId value) {
    TensorType type = whole_.type(value);
    const Dims order = is_image(value) ? channels_last_order(4) : all_axes(type.rank());
    type.shape = permuted(type.shape, order);
    const ValueId input = graph.add_input(fmt::format("input_{}", inputs.size()), type);
    inputs.push_back(value);
    return is_image(value) ? Builder(graph).transpose(input, inverse_permutation(order)) : input;
  }

  const Graph& whole_;
  std::map<ValueId, ValueId> own_;
};

class Linker {
 public:
  Linker(const Graph& graph, std::span<const Segment> segments, const PlanOptions& options)
      : graph_(graph), options_(options), owners_(graph.nodes.size()) {
    for (int64_t i = 0; i < std::ssize(graph.inputs); ++i) {
      on_host_[graph.inputs[i].value] =
          row_major(graph.type(graph.inputs[i].value), Space::kInput, i);
    }
    for (const Segment& segment : segments) {
      for (const NodeId id : segment.nodes) {
        owners_[id] = &segment;
        for (const ValueId input : graph.nodes[id].inputs) {
          const ValueId root = root_of(graph, input);
          if (owner_of(root) != &segment) later_readers_[root].insert(segment.runtime);
        }
      }
    }
  }

  /// A segment without nodes gets the outputs that are inputs or constants.
  void add(const Segment& segment) {
    Part part(graph_);
    std::vector<Export> exports;
    for (const NodeId id : segment.nodes) {
      part.add_node(graph_.nodes[id]);
      for (const ValueId value : graph_.nodes[id].outputs) {
        if (later_readers_.contains(value)) exports.push_back({value});
      }
    }
    for (int64_t i = 0; i < std::ssize(graph_.outputs); ++i) {
      const ValueId value = graph_.outputs[i].value;
      if (owner_of(root_of(graph_, value)) == (segment.nodes.empty() ? nullptr : &segment)) {
        exports.push_back({value, i});
      }
    }
    for (const Export& each : exports) part.add_output(each.value, !each.port);
    if (!exports.empty()) add_part(part, *segment.runtime, exports);
  }

  Lowered finish() && { return std::move(linked_); }

 private:
  struct Export {
    ValueId value;
    /// Which of the model's outputs it is, unless it is for a later segment.
    std::optional<int64_t> port;
  };

  const Segment* owner_of(ValueId value) const {
    const NodeId producer = graph_.values[value].producer;
    return producer == kNoNode ? nullptr : owners_[producer];
  }

  Operand new_buffer(const TensorType& type, Space space) {
    return row_major(type, space, buffers_++);
  }

  Operand transfer(const Runtime& runtime, const Operand& from, const Operand& to) {
    if (to.type.count() == 0) return to;
    const Handover handover = runtime.handover();
    linked_.steps.push_back({{.runtime = runtime.target().runtime,
                              .kernel = to.space == Space::kDevice ? "upload" : "download",
                              .op = Op::kCopy,
                              .inputs = {from},
                              .outputs = {to},
                              .nanoseconds = handover.nanoseconds +
                                             handover.nanoseconds_per_byte * to.stored_bytes()}});
    return to;
  }

  /// Where `runtime` finds a value from outside its segment.
  Operand fetch(ValueId value, const Runtime& runtime) {
    if (!runtime.handover().own_memory) return on_host_.at(value);
    const auto [place, is_new] = on_device_.try_emplace({value, &runtime});
    if (is_new) {
      const Operand& from = on_host_.at(value);
      place->second = transfer(runtime, from, new_buffer(from.type, Space::kDevice));
    }
    return place->second;
  }

  /// Where the host is to find an export. Empty if it stays on its device.
  std::optional<Operand> host_place(const Export& each, const TensorType& type,
                                    const Runtime& runtime) {
    if (each.port) return row_major(type, Space::kOutput, *each.port);
    if (runtime.handover().own_memory && later_readers_[each.value] == std::set{&runtime}) {
      return std::nullopt;
    }
    return on_host_[each.value] = new_buffer(type, Space::kArena);
  }

  void add_part(const Part& part, const Runtime& runtime, std::span<const Export> exports) {
    const bool own_memory = runtime.handover().own_memory;
    std::vector<Operand> inputs, outputs;
    inputs.reserve(part.inputs.size());
    for (const ValueId value : part.inputs) inputs.push_back(fetch(value, runtime));
    std::vector<std::optional<Operand>> places;
    for (size_t i = 0; i < exports.size(); ++i) {
      const TensorType& type = part.graph.type(part.graph.outputs[i].value);
      places.push_back(host_place(exports[i], type, runtime));
      outputs.push_back(own_memory ? new_buffer(type, Space::kDevice) : *places[i]);
      if (own_memory && !exports[i].port) on_device_[{exports[i].value, &runtime}] = outputs[i];
    }
    append(runtime.lower(part.graph, options_), part, inputs, outputs,
           own_memory ? Space::kDevice : Space::kArena);
    for (size_t i = 0; i < exports.size() && own_memory; ++i) {
      if (places[i]) transfer(runtime, outputs[i], *places[i]);
    }
  }

  /// Renames the buffers of a part's steps to those of the whole.
  void append(Lowered lowered, const Part& part, std::span<const Operand> inputs,
              std::span<const Operand> outputs, Space working) {
    const int64_t first_buffer = buffers_;
    for (DraftStep& draft : lowered.steps) {
      for (size_t i = 0; i < draft.step.operand_count(); ++i) {
        Operand& operand = draft.step.operand(i);
        if (operand.space == Space::kInput || operand.space == Space::kOutput) {
          const Operand& port =
              (operand.space == Space::kInput ? inputs : outputs)[operand.location];
          operand.space = port.space;
          operand.location = port.location;
        } else if (operand.space == Space::kWeights) {
          operand.location += std::ssize(linked_.recipes);
        } else {
          if (operand.space == Space::kArena) operand.space = working;
          operand.location += first_buffer;
          buffers_ = std::max(buffers_, operand.location + 1);
        }
      }
      linked_.steps.push_back(std::move(draft));
    }
    for (WeightRecipe& recipe : lowered.recipes) {
      if (recipe.value >= 0) recipe.value = part.constants.at(recipe.value);
      linked_.recipes.push_back(std::move(recipe));
    }
  }

  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<const Segment*> owners_;  ///< For each node.
  /// The runtimes that read a value in another segment than its own.
  std::map<ValueId, std::set<const Runtime*>> later_readers_;
  std::map<ValueId, Operand> on_host_;
  /// Each device has memory of its own.
  std::map<std::pair<ValueId, const Runtime*>, Operand> on_device_;
  Lowered linked_;
  int64_t buffers_ = 0;
};

}  // namespace

Lowered link(const Graph& graph, std::span<const Segment> segments, const Runtime& host,
             const PlanOptions& options) {
  Linker linker(graph, segments, options);
  for (const Segment& segment : segments) linker.add(segment);
  linker.add({&host});
  return std::move(linker).finish();
}

}  // namespace edgewise
