// Decides which tensors of a float graph are quantized.
#pragma once

#include <functional>
#include <set>

#include "graph/builder.h"
#include "ops/convolution.h"
#include "quantize/channels.h"

namespace edgewise::quant {

/// A convolution or a matmul with constant weights.
struct Layer {
  const Node& node;
  std::string name;
  const Tensor& weights;
  const Tensor& bias;
  size_t input;  ///< The QDQ point that it reads.
  int64_t macs;
  /// Several layers have these weights. They must stay equal, to be stored once.
  bool is_shared = false;
};

/// What the way in which a model will be written rules out. It knows nodes by their first output.
struct Limits {
  /// The convolutions and tables that must stay float, each with the reason.
  std::map<ValueId, std::string> refusals;
  /// Those whose results cannot be replaced for all readers.
  std::set<ValueId> unstorable;
  /// Those whose results cannot be multiplied by a factor for each channel.
  std::set<ValueId> unscalable;
  /// A node that stands for others too has their number here, and they have 0.
  std::map<ValueId, int64_t> repeats;
  bool has_fixed_norms = false;
};

/// A node that multiplies, but is no layer.
struct FloatPart {
  const Node& node;
  int64_t macs;
  std::string reason;
};

/// An activation tensor that goes through Quantize and Dequantize.
struct QdqPoint {
  ValueId value = 0;
  /// Every reader gets the quantized tensor, so the float one need never be in memory. Otherwise
  /// only `layers` do, and the other readers keep the float one.
  bool is_stored = false;
  std::vector<size_t> layers;
  /// For a point that no layer reads: the one that it is computed for.
  std::optional<size_t> next;
  /// For a layer's result that only float operators read: that layer's input.
  std::optional<size_t> previous;
  /// Its values only move into `next`, so with that one's scale they are rounded only once.
  bool shares_scale = false;
};

/// The lists are in the graph's order, and `next` always points forwards.
struct Placement {
  const Graph& graph;
  const Limits& limits;
  std::vector<Layer> layers;
  std::vector<QdqPoint> points;
  /// The Gather nodes that look up rows of a large constant.
  std::vector<const Node*> tables;
  std::vector<FloatPart> float_parts;
  std::map<const Node*, size_t> layer_of;
  std::map<ValueId, size_t> point_of;
  int64_t macs = 0;  ///< Of the whole graph.

  /// The point of `value`, if it has one that is stored.
  std::optional<size_t> stored(ValueId value) const;

  /// Copies the graph, and gives the readers of each point what `insert` makes of its tensor.
  /// `edit` may change the copy of each node. Values keep their numbers.
  Graph rebuild(const std::function<void(Builder&, const Node& original, Node& copy)>& edit,
                const std::function<ValueId(Builder&, ValueId, size_t point)>& insert) const;
};

/// The inputs of layers are points, and so is what lies between two layers if integer kernels can
/// take it all the way. A transformer's residual stream, a mask and the graph's outputs are read by
/// float operators, so they never get a scale. With `every_result`, each layer's result is a point
/// too, as an NPU needs: its integer layers cannot give floats.
Placement place_qdq(const Graph& graph, const Limits& limits, bool every_result = false);

/// The name by which reports and overrides know the node that makes `value`.
std::string producer_name(const Graph& graph, ValueId value);

}  // namespace edgewise::quant
