#pragma once

#include "graph/graph.h"

namespace edgewise {

/// A canonical decoder as a plain graph of fixed sizes, with a cache that the caller keeps.
///
/// It takes `tokens` and `positions`, both int32 [count], and `past_N` [heads, context, depth] for
/// each tensor that the model keeps. Of those, it reads the tokens before the first position. It
/// gives `new_N` [heads, count, depth], for the caller to store at the positions, and perhaps
/// `logits` [count, vocabulary].
///
/// What depends only on positions, such as masks and angles, is looked up in tables, since an NPU
/// would compute it too coarsely.
Graph fixed_decoder(const Graph& canonical, int64_t count, int64_t context, bool gives_logits);

}  // namespace edgewise
