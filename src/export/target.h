// What the exports and the advice for all NPUs have in common.
#pragma once

#include "graph/graph.h"
#include "ops/quantized.h"

namespace edgewise {

/// Why a target cannot take a node, if it cannot.
using Refusal = std::optional<std::string>;

/// An accelerator that a vendor's compiler programs. Each target defines one.
struct Accelerator {
  std::string_view name;
  /// The most axes that any tensor may have, and that those of a matmul or a norm may have.
  size_t max_rank = 5;
  size_t max_compute_rank = 4;
  /// The longest that an axis may be.
  int64_t max_extent = kMaxElements;

  /// Channel counts are rounded up to a multiple of this.
  int64_t channel_multiple = 1;
  /// The last axis is padded to a multiple of this many bytes.
  int64_t last_axis_bytes = 1;
  int64_t on_chip_bytes = 0;

  /// The primitives of the canonical graph that it can run, and its limits on their nodes.
  std::span<const OpKind> primitives;
  Refusal (*limits)(const Graph&, const Node&) = nullptr;

  /// Rough figures, which rank alternatives. They do not predict a device's times.
  struct Costs {
    double float16_macs_per_second = 0;
    double int8_macs_per_second = 0;
    /// Bytes read and written, for tensors that fit on the chip and for those that do not.
    double chip_bytes_per_second = 0;
    double memory_bytes_per_second = 0;
    /// How many times longer it takes to reorder a tensor than to stream it.
    double transpose_factor = 1;
    double node_seconds = 0;  ///< For each node, however small.
    double call_seconds = 0;  ///< For each inference.
  } costs;

  Refusal refusal(const Graph& graph, const Node& node) const;
  /// Throws an UnsupportedError that lists the ports and nodes which it cannot take.
  void require_supported(const Graph& graph) const;

  /// The bytes that a tensor takes there. Floats take 16 bits, and integers at most 32.
  static int64_t stored_bytes(const TensorType& type);
  /// The time to read and write `bytes` in all, in order.
  double stream_seconds(int64_t bytes) const;
  /// The time of a node that reorders a tensor of `bytes`.
  double transpose_seconds(int64_t bytes) const;
  /// The time of a node of the canonical graph. A View that only reshapes takes none.
  double seconds(const Graph& graph, const Node& node) const;
};

/// The scale and zero point of a Quantize or a Dequantize.
Affine affine_of(const Op& op);
/// Whether it has a Dequantize.
bool is_quantized(const Graph& graph);
/// Its inputs, and then its outputs.
std::vector<ValueId> values_of(const Node& node);
/// The window of a convolution or a pool. Other nodes have none.
std::optional<Window> window_of(const Graph& graph, const Node& node);

/// The nearest of the model's nodes, or else the input, that `x` comes from.
std::vector<std::string> names_at(const Graph& graph, ValueId x);
/// The first few of `items`, and how many are left.
std::string some_of(std::span<const std::string> items, std::string_view separator);

}  // namespace edgewise
