#pragma once

#include "base/tensor.h"

namespace edgewise::cpu {

/// Writes weights [1, outputs, inputs, 3, 3] for F(side, 3), as
/// [panel][position][input][column of the panel].
void transform_winograd_weights(const Tensor& weights, int side, int64_t panel_width,
                                float* packed);

/// Undoes that for one panel, whose positions have `filters` floats each, and writes [tap][filter].
/// The weights come back rounded, but a zero comes back as a zero.
void recover_winograd_weights(const float* panel, int side, int64_t filters, float* taps);

}  // namespace edgewise::cpu
