// The steps from a canonical graph to one whose every node is an operator of the HTP.
#pragma once

#include "export/htp/htp.h"
#include "ops/quantized.h"
#include "passes/rules.h"

namespace edgewise::htp {

// expand.cc
/// A product's residual and activation become nodes of their own, and SiLU a Sigmoid and a Mul.
Rule unfuse(bool keeps_clips);
/// Spells what the HTP has no operator for, or none of that rank, in other primitives.
Rule expand(const Accelerator& htp, bool split_heads);
/// A view that repeats each pixel of an image is a Resize.
rules::Result view_to_resize(Rewriter& r, const Node& node);

// integers.cc
/// Integer primitives become float ones between Dequantize and Quantize. `graph` is the one that
/// the rule will be applied to.
Rule expand_integers(const Graph& graph);
/// Gives each Dequantize a Quantize right in front, unsigned and with the same scale: the HTP keeps
/// the scale with the tensor. What moved the integers between the two moves real values.
rules::Result pair_quantizers(Rewriter& r, const Node& node);

ValueId dequantize(Builder& b, ValueId stored, const Affine& affine);
ValueId round_trip(Builder& b, ValueId x, const Affine& affine, DType stored);

// settle.cc
/// Completes each operator that has quantized operands and a quantized result, so that the HTP runs
/// it on integers. Counts the layers for which that fails.
Graph settle_quantization(const Graph& graph, std::span<const Quantization> grids,
                          int& float_layers);

// pad.cc
/// Widens layers with channels of zeros, to a multiple of `multiple`.
Graph pad_channels(const Graph& graph, int64_t multiple);

}  // namespace edgewise::htp
