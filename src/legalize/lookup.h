// What the rules for quantized graphs share.
#pragma once

#include "legalize/rules.h"
#include "ops/quantized.h"

namespace edgewise::rules {

/// A float value as the uint8 one that it stands for.
struct Dequantized {
  ValueId bytes;
  Affine affine;
};

/// Empty unless `x` is a Dequantize of uint8 with a positive scale, or a view of one.
std::optional<Dequantized> dequantized(Rewriter& r, ValueId x);

/// `x`, which is float, as a Lookup, if all that it depends on is one 8-bit value, element by
/// element. `quantize` is to follow it.
Result as_lookup(Rewriter& r, ValueId x, const ops::Quantize& quantize);

}  // namespace edgewise::rules
