// The weights of a GEMM in float16 or bfloat16. They are made of words; see NarrowArgs.
#pragma once

#include "backends/cpu/kernel.h"

namespace edgewise::cpu {

/// Weights [groups, outputs, inputs, taps...] as panels whose depth runs over taps, then words.
Operand packed_in_words(const Variant& variant, Operand weights);

/// Rounds the weights, and writes them in that form.
void pack_in_words(const Variant& variant, const Tensor& weights, std::byte* packed);

}  // namespace edgewise::cpu
