// Finds the integers behind constants that importing has turned into floats.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"

namespace edgewise::htp {

/// For weights [groups, outputs, ...]: a stated grid on which they lie and that the HTP can take,
/// or else a symmetric one that is found from their values.
std::optional<Quantization> grid_of_weights(const Tensor& weights,
                                            std::span<const Quantization> stated);

/// For any other constant: an unsigned grid of `bits`, with one scale.
std::optional<Quantization> grid_of_operand(const Tensor& operand, int bits,
                                            std::span<const Quantization> stated);

/// The grid of a layer's integer sums, if its bias fits that.
std::optional<Quantization> grid_of_bias(const Tensor& bias, float input_scale,
                                         const Quantization& weights);

}  // namespace edgewise::htp
