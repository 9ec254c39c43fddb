#pragma once

#include "base/tensor.h"

namespace edgewise::cpu {

/// Writes weights [1, outputs, inputs, 3, 3] for F(side, 3), as
/// [panel][position][input][column of the panel].
void transform_winograd_weights(const Tensor& weights, int side, int64_t panel_width,
                                float* packed);

}  // namespace edgewise::cpu
