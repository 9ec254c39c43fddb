// Rounds a matrix [outputs, depth] to block weights.
#pragma once

#include "ops/blocks.h"
#include "quantize/decoder/matrix.h"

namespace edgewise::quant {

struct BlockWeights {
  int bits = 0;
  blocks::Weights parts;
};

/// Each block's weight of the largest magnitude gets the lowest code, and the others their nearest.
BlockWeights round_to_nearest(const Matrix& weights, int bits, const Workers& workers);

/// Rounds so that inputs * weights^T changes least, and makes up for `errors` as well. Those are
/// what that product lacks already, since the layers before it are rounded. Both have a row for
/// each token, and are overwritten.
///
/// The inputs with the most energy are rounded first, and each error is passed on to the weights
/// whose inputs correlate with its own (GPTQ, in its LDL form). Scales are those with the least
/// error where it cannot be passed on.
BlockWeights round_with_feedback(const Matrix& weights, int bits, const Matrix& inputs,
                                 const Matrix& errors, const Workers& workers);

}  // namespace edgewise::quant
