// The steps from a canonical graph to one whose every node is an operator of the HTP.
#pragma once

#include "export/form_chooser.h"
#include "export/htp/htp.h"
#include "export/onnx/export.h"
#include "passes/rules.h"

namespace edgewise::htp {

using onnx::Form;
using rules::Result;
using LinearForm = ExportOptions::Form;

// restore.cc: what the canonical graph writes as a view, and the HTP has an operator for.
/// A Linear on every nth pixel of an image is a strided convolution, which copies no pixels.
Result restore_strided_conv(Rewriter& r, const Node& node);
/// A view that repeats each pixel of an image is a Resize.
Result restore_resize(Rewriter& r, const Node& node);

// integers.cc
/// Integer primitives become float ones between Dequantize and Quantize, in a canonical graph.
Graph expand_integers(Graph graph);
/// Gives each Dequantize a Quantize right in front, unsigned and with the same scale: the HTP keeps
/// the scale with the tensor. What moved the integers between the two moves real values.
Result pair_quantizers(Rewriter& r, const Node& node);
ValueId round_trip(Builder& b, ValueId x, const Affine& affine, DType stored);

// grids.cc: the integers behind constants that importing has turned into floats.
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

// settle.cc
/// Completes each operator that has quantized operands and a quantized result, so that the HTP runs
/// it on integers. Counts the layers for which that fails.
Graph settle_quantization(Graph graph, std::span<const Quantization> grids, int& float_layers);

// pad.cc
/// Widens layers with channels of zeros, to the HTP's multiple.
Rule pad_channels();

// forms.cc
/// Those that a node has whatever its neighbours are, of which there is at least one.
std::vector<Form> own_forms(const Graph& graph, const Node& node, LinearForm linear);
/// Those in which `x`, an operand or the result, is stored as in `frame`, reshaped at most.
std::vector<Form> forms_near(const Graph& graph, const Node& node, LinearForm linear, ValueId x,
                             const Frame& frame);

// write.cc
/// Chooses the forms of a graph of the HTP's operators, and writes it in them.
Exported write_in_best_forms(const Graph& graph, LinearForm linear);

}  // namespace edgewise::htp
