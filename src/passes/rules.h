// The canonical rewrites, which are good for every target.
#pragma once

#include "passes/rewriter.h"

namespace edgewise::rules {

using Result = std::optional<ValueId>;

// views.cc
/// A view of a view is one view.
Result merge_views(Rewriter& r, const Node& node);
/// f(view(x)) becomes view(f(x)), which brings f next to the node that makes x and lets the views
/// before and after f cancel.
Result hoist_elementwise(Rewriter& r, const Node& node);
/// A 1x1 convolution is a Linear between two views.
Result pointwise_to_linear(Rewriter& r, const Node& node);
/// Nearest-neighbour enlargement by whole factors is a broadcast.
Result upsample_to_view(Rewriter& r, const Node& node);

// recognise.cc
/// SiLU, hard-swish and both GELUs, however their factors are grouped.
Result recognise_activation(Rewriter& r, const Node& node);
Result recognise_layer_norm(Rewriter& r, const Node& node);

// attention.cc
Result recognise_attention(Rewriter& r, const Node& node);

// heads.cc
/// A Concat of branches that each compute one head becomes one batched node.
Result batch_heads(Rewriter& r, const Node& node);

// fuse.cc
/// One value for each index along axis 1, if a constant holds no more than that and all are finite.
std::optional<Tensor> per_channel(const Tensor* constant);
/// Zero padding joins the window of a convolution or an average pool.
Result fold_pad(Rewriter& r, const Node& node);
/// A scale or shift for each channel, which is what BatchNorm is, joins weights and bias.
Result fold_affine(Rewriter& r, const Node& node);
Result fuse_residual(Rewriter& r, const Node& node);
Result fuse_activation(Rewriter& r, const Node& node);

// share.cc
/// A node that repeats an earlier one is that one. It remembers what it saw, so it serves one pass.
Rule share_repeats();
/// That, and then Concat(a, b, c) after Concat(a, b) extends it, so that the parts of a DenseNet
/// block are in one Concat each, and their producers can write into it.
Graph share_repeated_nodes(Graph graph);

}  // namespace edgewise::rules
