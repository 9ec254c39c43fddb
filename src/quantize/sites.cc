#include "quantize/sites.h"

#include <cmath>

#include "ops/convolution.h"
#include "quantize/runner.h"

namespace edgewise::quant {
namespace {

bool is_finite_constant(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || constant->dtype() != DType::kFloat32) return false;
  const Tensor dense = constant->dense();
  return std::ranges::all_of(floats_of(dense), [](float x) { return std::isfinite(x); });
}

bool is_layer(const Graph& graph, const Node& node) {
  return node.op.as<ops::Convolution>() &&
         graph.constant(node.inputs[weighted::kInput]) == nullptr &&
         is_finite_constant(graph, node.inputs[weighted::kWeights]) &&
         is_finite_constant(graph, node.inputs[weighted::kBias]);
}

/// Whether integer kernels compute the node when its operands and its result are quantized.
bool passes_integers(const Graph& graph, const Node& node) {
  constexpr std::array kOps = {Op::kAdd,       Op::kAveragePool, Op::kClip,        Op::kConcat,
                               Op::kGelu,      Op::kGeluTanh,    Op::kHardSigmoid, Op::kHardSwish,
                               Op::kLeakyRelu, Op::kMaxPool,     Op::kMul,         Op::kReduceMean,
                               Op::kSigmoid,   Op::kSilu,        Op::kTanh};
  return std::ranges::count(kOps, node.op.kind()) == 1 &&
         graph.type(node.outputs[0]).dtype == DType::kFloat32 &&
         std::ranges::all_of(node.inputs, [&](ValueId input) {
           const Tensor* constant = graph.constant(input);
           return constant == nullptr || (node.op != Op::kConcat && constant->uniform_value());
         });
}

/// What the readers of a value, and of its views, ask of it.
struct Demand {
  int readers = 0;
  bool integers = false;
  bool floats = false;
  /// Of the readers that are not layers, the first that leads to one.
  const Node* passes_to = nullptr;
};

class Finder {
 public:
  Finder(const Graph& graph, bool every_result)
      : graph_(graph),
        every_result_(every_result),
        readers_(graph.count_readers()),
        demands_(graph.values.size()) {
    for (const Node& node : graph.nodes) layers_.push_back(is_layer(graph, node));
  }

  Sites find() {
    for (const Port& output : graph_.outputs) demand(output.value).floats = true;
    for (NodeId id = std::ssize(graph_.nodes); id-- > 0;) add_demands(id);
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (layers_[id]) add_layer(id);
      if (is_stored(id)) add_site(graph_.nodes[id].outputs[0]).is_stored = true;
    }
    for (Site& site : found_.sites) {
      if (site.layers.empty()) link(site);
    }
    return std::move(found_);
  }

 private:
  Demand& demand(ValueId value) { return demands_[root_of(graph_, value)]; }

  /// Whether `node` scales the channels of a layer's result, which is part of that layer's step.
  bool is_layer_scale(const Node& node) const {
    if (node.op != Op::kMul || node.op.activation()) return false;
    const NodeId producer = graph_.values[node.inputs[0]].producer;
    const Tensor* factors = graph_.constant(node.inputs[1]);
    return producer != kNoNode && layers_[producer] && readers_[node.inputs[0]] == 1 &&
           factors != nullptr &&
           factors->layout() == Channels::of(factors->shape()).map(factors->count());
  }

  /// The node that gives a layer's final result.
  const Node* end_of_step(const Node& node) const {
    const Node* next = demands_[node.outputs[0]].passes_to;
    const bool is_scaled = next != nullptr && next->inputs[0] == node.outputs[0];
    return is_scaled && is_layer_scale(*next) ? next : &node;
  }

  void add_demands(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (node.op == Op::kView) return;
    const bool leads_to_layer = demands_[end_of_step(node)->outputs[0]].integers;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Demand& input = demand(node.inputs[i]);
      ++input.readers;
      if (layers_[id] && i == weighted::kInput) {
        input.integers = true;
      } else if (is_layer_scale(node)) {
        input.passes_to = &node;
      } else if (leads_to_layer && (layers_[id] || passes_integers(graph_, node))) {
        input.integers = true;
        input.passes_to = end_of_step(node);
      } else if (!layers_[id]) {  // A layer takes its residual in either form.
        input.floats = true;
      }
    }
  }

  bool is_stored(NodeId id) const {
    const Node& node = graph_.nodes[id];
    const Demand& wanted = demands_[node.outputs[0]];
    if (every_result_ && layers_[id]) return true;
    if (!wanted.integers || wanted.floats) return false;
    if (layers_[id] || is_layer_scale(node)) return true;
    if (node.op == Op::kLayerNorm) return is_read_whole_by_layers(node.outputs[0]);
    return passes_integers(graph_, node) && std::ranges::all_of(node.inputs, [&](ValueId input) {
             return graph_.constant(input) != nullptr || found_.stored(root_of(graph_, input));
           });
  }

  bool is_read_whole_by_layers(ValueId root) const {
    int count = 0;
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (!layers_[id]) continue;
      const ValueId input = graph_.nodes[id].inputs[weighted::kInput];
      count +=
          root_of(graph_, input) == root && graph_.type(input).count() == graph_.type(root).count();
    }
    return count == demands_[root].readers;
  }

  Site& add_site(ValueId value) {
    const auto [entry, is_new] = found_.by_value.emplace(value, found_.sites.size());
    if (is_new) found_.sites.push_back({value});
    return found_.sites[entry->second];
  }

  void add_layer(NodeId id) {
    const Node& node = graph_.nodes[id];
    const ValueId input = node.inputs[weighted::kInput], root = root_of(graph_, input);
    Site& site = add_site(found_.stored(root) ? root : input);
    site.layers.push_back(found_.layers.size());
    found_.layers.push_back({id, found_.by_value.at(site.value), count_macs(graph_, node)});
  }

  void link(Site& site) const {
    const Demand& wanted = demands_[site.value];
    const Node* reader = wanted.passes_to;
    if (reader != nullptr) site.next = found_.stored(reader->outputs[0]);
    site.shares_scale =
        site.next && wanted.readers == 1 && (reader->op.is(Op::kConcat, Op::kMaxPool));
    const auto layer =
        std::ranges::find(found_.layers, graph_.values[site.value].producer, &Layer::node);
    if (every_result_ && !site.next && layer != found_.layers.end()) site.previous = layer->input;
  }

  const Graph& graph_;
  bool every_result_;
  std::vector<int> readers_;
  std::vector<Demand> demands_;
  std::vector<bool> layers_;  ///< For each node.
  Sites found_;
};

}  // namespace

std::optional<size_t> Sites::stored(ValueId value) const {
  const auto entry = by_value.find(value);
  if (entry == by_value.end() || !sites[entry->second].is_stored) return std::nullopt;
  return entry->second;
}

Sites find_sites(const Graph& graph, bool every_result) {
  return Finder(graph, every_result).find();
}

std::string name_of(const Graph& graph, NodeId node) {
  const std::vector<std::string>& sources = graph.nodes[node].sources;
  return sources.empty() ? fmt::format("{}_{}", graph.nodes[node].op.name(), node)
                         : sources.front();
}

}  // namespace edgewise::quant
