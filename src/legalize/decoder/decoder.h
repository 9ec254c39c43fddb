// The legalization of a language model, in three parts. NPU exports start after the first, and the
// quantizer after the second.
#pragma once

#include "graph/decoder.h"

namespace edgewise::decoder {

/// For what import_decoder() gives: the canonical graph, with a cache in place of past and present.
Graph canonicalize(Graph imported);

/// Finds the primitives that only decoders have: RmsNorm, Rotary, CachedAttention and Embedding.
Graph recognise(Graph canonical);

/// Computes only the logits that are asked for, and gives block weights their kernels. With those,
/// the cache is float16.
Graph finish(Graph recognised);

/// The part of finish() that suits any graph.
Graph with_block_kernels(Graph graph);

/// The longest context, up to `limit`, in which the model treats a token alike whatever follows it.
/// Some switch to other rotary angles for all of a run that ends beyond some length.
int64_t steady_context(const Graph& graph, int64_t limit);

/// Whether it is sure that no token of a recognised graph attends to a later one.
bool hides_later_tokens(const Graph& graph);

}  // namespace edgewise::decoder
