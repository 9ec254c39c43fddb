// The checks and the wording that several targets share.
#pragma once

#include <functional>

#include "export/advice/advice.h"

namespace edgewise::advice {

using Effect = Finding::Effect;
using Remedy = Finding::Remedy;

inline constexpr const char* kCostModel = "Edgewise's cost model";

/// The nearest of the model's nodes, or else the input, that `x` comes from.
std::vector<std::string> names_at(const Graph& graph, ValueId x);

/// Whether each value is one of the model's own tensors, and no detail of how a node was imported.
std::vector<bool> own_tensors(const Graph& written);

/// For a product with weights [groups, outputs, inputs, ...] that takes `ms` with its output
/// channels padded to a multiple of `multiple`. Empty if they are one, or if the model's output
/// fixes them.
std::optional<Finding> odd_channels(const Graph& graph, const Node& node, int64_t multiple,
                                    double ms, std::string source);

/// Whether an activation needs an exponential or the like.
bool is_transcendental(const Op& op);

/// A 1x1 convolution whose input is transposed to channels first, and whose result straight back.
struct WrappedConv {
  const Node* conv;
  /// The convolution's, then those of the moves around it.
  std::vector<std::string> names;
  /// What the two transposes move.
  TensorType input;
  TensorType output;
};
std::vector<WrappedConv> find_wrapped_convs(const Graph& written);
Finding linear_as_conv(const WrappedConv& wrapped, double ms);

// Each adds the findings of one kind for an accelerator.

using Refusal = std::function<std::optional<std::string>(const Graph&, const Node&)>;
/// Returns whether there are any.
bool add_refusals(const Graph& graph, const Refusal& refusal, std::string_view source,
                  Advice& advice);
void add_high_ranks(const Graph& written, size_t max_rank, std::string_view source, Advice& advice);
/// Open input dimensions, and the pools whose windows follow them.
void add_dynamic_shapes(const Subject& subject, Advice& advice);

/// The nodes that reduce all the pixels of an image at once.
std::vector<const Node*> find_global_pools(const Graph& written);

/// The nodes that float16 would spoil. `export_cures` for a target whose export keeps them in
/// float32.
void add_overflows(const Graph& canonical, bool export_cures, Advice& advice);

}  // namespace edgewise::advice
