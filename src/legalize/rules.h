// Rewrites that suit some runtimes and not others. Each runtime asks for those that it needs.
#pragma once

#include "ops/quantized.h"
#include "passes/rules.h"

namespace edgewise::rules {

// projections.cc
/// Linears that read one input and feed attention become one Linear. `graph` is the one that the
/// rule will be applied to.
Rule merge_projections(const Graph& graph);

// lookup.cc
/// int8 activations become uint8 ones that are 128 more, so that kernels need know only those.
Result int8_to_uint8(Rewriter& r, const Node& node);

/// `x`, which is float, as a Lookup, if all that it depends on is one 8-bit value, element by
/// element. `quantize` is to follow it.
Result as_lookup(Rewriter& r, ValueId x, const ops::Quantize& quantize);

// int8.cc
/// What reads dequantized values reads the bytes instead, and takes in the Quantize that follows.
Result compute_in_integers(Rewriter& r, const Node& node);

// dynamic_int8.cc
/// An integer layer whose zero point is computed takes in the scale, the bias and the residual that
/// follow it.
Result absorb_computed_factors(Rewriter& r, const Node& node);

// expand.cc
/// A 3-D convolution, transposed or not, is a sum of 2-D ones.
Result conv_by_planes(Rewriter& r, const Node& node);
/// A 3-D pool is one within the planes and one across them.
Result pool_by_planes(Rewriter& r, const Node& node);
/// A convolution whose weights are computed is a Gather of its windows and a MatMul.
Result unfold_conv(Rewriter& r, const Node& node);

/// A Pad that nothing absorbed is a Concat, which its producer can write into.
Result pad_to_concat(Rewriter& r, const Node& node);
/// A Linear whose weights are computed cannot have them packed ahead, so it is a MatMul.
Result linear_to_matmul(Rewriter& r, const Node& node);

// transposed.cc
/// A transposed convolution is a convolution that gives all sub-pixel phases, and a shuffle.
Result transposed_to_conv(Rewriter& r, const Node& node);

}  // namespace edgewise::rules
