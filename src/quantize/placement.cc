#include "quantize/placement.h"

#include <numeric>

#include "base/checksum.h"
#include "ops/index.h"
#include "ops/recurrent.h"

namespace edgewise::quant {
namespace {

bool is_finite_constant(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || constant->dtype() != DType::kFloat32) return false;
  const Tensor dense = constant->dense();
  return std::ranges::all_of(floats_of(dense), [](float x) { return std::isfinite(x); });
}

/// Why a node that multiplies cannot be a layer. Empty if it can.
std::string refusal_of(const Graph& graph, const Node& node, const Limits& limits) {
  if (node.op.as<ops::Recurrent>() != nullptr) return "it is a recurrence";
  if (node.op.as<ops::Convolution>() == nullptr ||
      graph.constant(node.inputs[weighted::kWeights]) == nullptr ||
      graph.constant(node.inputs[weighted::kBias]) == nullptr) {
    return "it multiplies two computed tensors";
  }
  if (limits.refusals.contains(node.outputs[0])) return limits.refusals.at(node.outputs[0]);
  if (graph.constant(node.inputs[weighted::kInput]) != nullptr) return "its input is a constant";
  const bool is_finite = is_finite_constant(graph, node.inputs[weighted::kWeights]) &&
                         is_finite_constant(graph, node.inputs[weighted::kBias]);
  return is_finite ? "" : "its weights are not all finite float32 numbers";
}

/// A small table is not worth a scale for each row, and may well hold exact values.
bool is_embedding(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastElements = 1 << 14, kLeastWidth = 16;
  const auto* gather = node.op.as<ops::Gather>();
  if (gather == nullptr || gather->axis != 0) return false;
  const Shape& table = graph.shape(node.inputs[0]);
  return table.size() == 2 && table[1] >= kLeastWidth && element_count(table) >= kLeastElements &&
         is_finite_constant(graph, node.inputs[0]);
}

/// Two copies in int8 are still smaller than one in float, so only more count.
void find_shared_weights(std::vector<Layer>& layers) {
  std::map<ContentKey, std::vector<Layer*>> users;
  for (Layer& layer : layers) {
    const Tensor dense = layer.weights.dense();
    users[ContentKey(std::as_bytes(floats_of(dense)))].push_back(&layer);
  }
  for (const auto& [key, each] : users) {
    for (Layer* layer : each) layer->is_shared = each.size() > 2;
  }
}

/// Whether the node is computed in integers when it lies between two layers.
bool passes_integers(const Graph& graph, const Node& node) {
  return node.op.is(Op::kAdd, Op::kAveragePool, Op::kClip, Op::kConcat, Op::kGelu, Op::kGeluTanh,
                    Op::kHardSigmoid, Op::kHardSwish, Op::kLeakyRelu, Op::kMaxPool, Op::kMul,
                    Op::kReduceMean, Op::kSigmoid, Op::kSilu, Op::kTanh) &&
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

/// Goes backwards to find what each value is needed as, and then forwards to place the points.
class Placer {
 public:
  Placer(const Graph& graph, const Limits& limits, bool every_result)
      : graph_(graph),
        limits_(limits),
        every_result_(every_result),
        demands_(graph.values.size()) {}

  Placement place() {
    for (const Node& node : graph_.nodes) classify(node);
    for (const Port& output : graph_.outputs) demand(output.value).floats = true;
    for (size_t id = graph_.nodes.size(); id-- > 0;) add_demands(graph_.nodes[id]);
    for (const Node& node : graph_.nodes) {
      if (is_layer(&node)) add_layer(node);
      if (is_stored(node)) found_.points[add_point(node.outputs[0])].is_stored = true;
    }
    for (QdqPoint& point : found_.points) {
      if (point.layers.empty()) link(point);
    }
    find_shared_weights(found_.layers);
    return std::move(found_);
  }

 private:
  int64_t macs_of(const Node& node) const {
    const auto repeats = limits_.repeats.find(node.outputs[0]);
    return node.op.macs(graph_.types(node.inputs)) *
           (repeats == limits_.repeats.end() ? 1 : repeats->second);
  }

  void classify(const Node& node) {
    if (!limits_.refusals.contains(node.outputs[0]) && is_embedding(graph_, node))
      found_.tables.push_back(&node);
    const int64_t macs = macs_of(node);
    if (macs == 0) return;
    found_.macs += macs;
    if (std::string refusal = refusal_of(graph_, node, limits_); refusal.empty()) {
      found_.layer_of.emplace(&node, found_.layer_of.size());
    } else {
      found_.float_parts.push_back({node, macs, std::move(refusal)});
    }
  }

  Demand& demand(ValueId value) { return demands_[root_of(graph_, value)]; }
  bool is_layer(const Node* node) const { return found_.layer_of.contains(node); }

  /// Whether `node` scales the channels of a layer's result, which that layer's kernel fuses.
  bool is_layer_scale(const Node& node) const {
    if (node.op != Op::kMul || node.op.activation()) return false;
    const Tensor* factors = graph_.constant(node.inputs[1]);
    return is_layer(graph_.producer(node.inputs[0])) && readers_[node.inputs[0]] == 1 &&
           factors != nullptr &&
           factors->layout() == Channels::of(factors->shape()).map(factors->count());
  }

  /// The node that gives a layer's final result.
  const Node* end_of_step(const Node& node) const {
    const Node* next = demands_[node.outputs[0]].passes_to;
    const bool is_scaled = next != nullptr && next->inputs[0] == node.outputs[0];
    return is_scaled && is_layer_scale(*next) ? next : &node;
  }

  void add_demands(const Node& node) {
    if (node.op == Op::kView) return;
    const bool leads_to_layer = demands_[end_of_step(node)->outputs[0]].integers;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Demand& input = demand(node.inputs[i]);
      ++input.readers;
      if (is_layer(&node) && i == weighted::kInput) {
        input.integers = true;
      } else if (is_layer_scale(node)) {
        input.passes_to = &node;
      } else if (leads_to_layer && (is_layer(&node) || passes_integers(graph_, node))) {
        input.integers = true;
        input.passes_to = end_of_step(node);
      } else if (!is_layer(&node)) {  // A layer takes its residual in either form.
        input.floats = true;
      }
    }
  }

  bool is_stored(const Node& node) const {
    const Demand& wanted = demands_[node.outputs[0]];
    if (limits_.unstorable.contains(node.outputs[0])) return false;
    if (every_result_ && is_layer(&node)) return true;
    if (!wanted.integers || wanted.floats) return false;
    if (is_layer(&node) || is_layer_scale(node)) return true;
    if (node.op == Op::kLayerNorm) return is_read_whole_by_layers(node.outputs[0]);
    return passes_integers(graph_, node) && std::ranges::all_of(node.inputs, [&](ValueId input) {
             return graph_.constant(input) != nullptr || found_.stored(root_of(graph_, input));
           });
  }

  bool is_read_whole_by_layers(ValueId root) const {
    int count = 0;
    for (const auto& [node, index] : found_.layer_of) {
      const ValueId x = node->inputs[weighted::kInput];
      count += root_of(graph_, x) == root && graph_.type(x).count() == graph_.type(root).count();
    }
    return count == demands_[root].readers;
  }

  size_t add_point(ValueId value) {
    const auto [entry, is_new] = found_.point_of.emplace(value, found_.points.size());
    if (is_new) found_.points.push_back({value});
    return entry->second;
  }

  void add_layer(const Node& node) {
    const ValueId input = node.inputs[weighted::kInput], root = root_of(graph_, input);
    const size_t point = add_point(found_.stored(root) ? root : input);
    found_.points[point].layers.push_back(found_.layers.size());
    found_.layers.push_back({node, producer_name(graph_, node.outputs[0]),
                             *graph_.constant(node.inputs[weighted::kWeights]),
                             *graph_.constant(node.inputs[weighted::kBias]), point, macs_of(node)});
  }

  void link(QdqPoint& point) const {
    const Demand& wanted = demands_[point.value];
    const Node *reader = wanted.passes_to, *producer = graph_.producer(point.value);
    if (reader != nullptr) point.next = found_.stored(reader->outputs[0]);
    point.shares_scale =
        point.next && wanted.readers == 1 && reader->op.is(Op::kConcat, Op::kMaxPool);
    if (every_result_ && !point.next && is_layer(producer)) {
      point.previous = found_.layers[found_.layer_of.at(producer)].input;
    }
  }

  const Graph& graph_;
  const Limits& limits_;
  bool every_result_;
  std::vector<Demand> demands_;
  std::vector<int> readers_ = graph_.count_readers();
  Placement found_{graph_, limits_};
};

}  // namespace

std::optional<size_t> Placement::stored(ValueId value) const {
  const auto entry = point_of.find(value);
  if (entry == point_of.end() || !points[entry->second].is_stored) return std::nullopt;
  return entry->second;
}

Graph Placement::rebuild(const std::function<void(Builder&, const Node&, Node&)>& edit,
                         const std::function<ValueId(Builder&, ValueId, size_t)>& insert) const {
  Graph result = graph.without_nodes();
  Builder builder(result);
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::map<size_t, ValueId> for_layers;  // By point, for those that are not stored.
  for (const Node& node : graph.nodes) {
    builder.set_sources(node.sources);
    Node copy = node;
    for (ValueId& input : copy.inputs) input = replacement[input];
    const auto layer = layer_of.contains(&node) ? std::optional(layer_of.at(&node)) : std::nullopt;
    edit(builder, node, copy);
    if (layer && !points[layers[*layer].input].is_stored) {
      const size_t point = layers[*layer].input;
      if (!for_layers.contains(point)) for_layers[point] = insert(builder, copy.inputs[0], point);
      copy.inputs[0] = for_layers[point];
    }
    result.adopt(std::move(copy));
    const ValueId y = node.outputs[0];
    if (const std::optional<size_t> point = stored(y)) replacement[y] = insert(builder, y, *point);
  }
  for (Port& output : result.outputs) output.value = replacement[output.value];
  return result;
}

Placement place_qdq(const Graph& graph, const Limits& limits, bool every_result) {
  return Placer(graph, limits, every_result).place();
}

std::string producer_name(const Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  if (!node.sources.empty()) return node.sources.front();
  return fmt::format("{}_{}", node.op.name(), graph.values[value].producer);
}

}  // namespace edgewise::quant
