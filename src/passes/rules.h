#pragma once

#include "passes/rewriter.h"

namespace edgewise::rules {

using Result = std::optional<ValueId>;

// halves.cc
/// Nodes on float16 and bfloat16 compute in float32, and round only where the model casts or ends.
/// It remembers what it has converted, so it serves one pass.
Rule widen_halves();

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
/// Linears that read one input and feed attention become one Linear. `graph` is the one that the
/// rule will be applied to.
Rule merge_projections(const Graph& graph);

// fuse.cc
/// One value for each index along axis 1, if a constant holds no more than that and all are finite.
std::optional<Tensor> per_channel(const Tensor* constant);
/// Zero padding joins the window of a convolution or an average pool.
Result fold_pad(Rewriter& r, const Node& node);
/// A scale or shift for each channel, which is what BatchNorm is, joins weights and bias.
Result fold_affine(Rewriter& r, const Node& node);
Result fuse_residual(Rewriter& r, const Node& node);
Result fuse_activation(Rewriter& r, const Node& node);

// bytes.cc
/// int8 activations become uint8 ones that are 128 more, so that kernels need know only those.
Result unsign_bytes(Rewriter& r, const Node& node);

// integer.cc
/// What reads dequantized values reads the bytes instead, and takes in the Quantize that follows.
Result compute_in_integers(Rewriter& r, const Node& node);

// share.cc
// These rules remember what they have seen, so each serves one pass.
/// A node that repeats an earlier one is that one.
Rule share_repeats();
/// Concat(a, b, c) after Concat(a, b) extends it, so that the parts of a DenseNet block are in one
/// Concat each, and their producers can write into it.
Rule share_concat_prefixes();

// windows.cc
/// A 3-D convolution, transposed or not, is a sum of 2-D ones.
Result conv_by_planes(Rewriter& r, const Node& node);
/// A 3-D pool is one within the planes and one across them.
Result pool_by_planes(Rewriter& r, const Node& node);
/// A convolution whose weights are computed is a Gather of its windows and a MatMul.
Result unfold_conv(Rewriter& r, const Node& node);

// expand.cc
/// A Pad that nothing absorbed is a Concat, which its producer can write into.
Result pad_to_concat(Rewriter& r, const Node& node);
/// A Linear whose weights are computed cannot have them packed ahead, so it is a MatMul.
Result linear_to_matmul(Rewriter& r, const Node& node);
/// A transposed convolution is a convolution that gives all sub-pixel phases, and a shuffle.
Result transposed_to_conv(Rewriter& r, const Node& node);

}  // namespace edgewise::rules
