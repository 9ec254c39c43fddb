// The rewrites of decoder.h. A rule that is made from a graph is for that graph alone.
#pragma once

#include "graph/decoder.h"
#include "passes/rules.h"

namespace edgewise::decoder {

using rules::Result;

// cache.cc
/// Each Concat of a past and its new tokens becomes an AppendCache and a ReadCache.
Graph with_cache(Graph imported);
/// An Attention on two ReadCache reads the cache itself.
Rule attend_in_cache(const Graph& graph);

// rms_norm.cc
/// x / sqrt(mean(x^2) + epsilon). The scale is left to fold_affine.
Result recognise_rms_norm(Rewriter& r, const Node& node);

// rotary.cc
/// Finds a rotary embedding in the queries of a CachedAttention, or in what an AppendCache stores.
Rule recognise_rotary(const Graph& graph);

// blocks.cc
/// A lookup of the tokens in a table becomes an Embedding, on a layer's weights if they are equal.
Rule tie_embeddings(const Graph& graph);
/// A Linear or an Embedding reads block weights as they are.
Result read_blocks(Rewriter& r, const Node& node);
/// Any other reader gets them as floats.
Result fold_blocks(Rewriter& r, const Node& node);
/// activation(x * gate) * (x * up) becomes one gated BlockLinear.
Result fuse_gate(Rewriter& r, const Node& node);
/// BlockLinears of one input become one.
Rule merge_block_linears(const Graph& graph);

// last_rows.cc
/// Cuts the logits to those of the last tokens, and with them all that only they need.
Graph with_last_rows(Graph graph);

/// The node that makes `x`, if it is an `op` with no activation fused in.
inline const Node* plain_producer(const Rewriter& r, ValueId x, OpKind op) {
  const Node* node = r.graph().producer(x, op);
  return node != nullptr && !node->op.activation() ? node : nullptr;
}

}  // namespace edgewise::decoder
