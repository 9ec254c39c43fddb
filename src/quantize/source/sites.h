// Brings the layers of an ONNX model into one form, in which their weights can be replaced.
#pragma once

#include "quantize/source/editor.h"

namespace edgewise::quant {

/// A Conv, ConvTranspose, Gemm or MatMul whose second input is its float32 weights.
struct Site {
  /// Of the weights as the node takes them.
  Shape shape;
  /// The axis of those along which the output channels run, 0 or 1.
  size_t filter_axis = 0;
  /// That of the channels of its input and its result, counted from the end.
  int64_t channel_axis = -1;
  /// The Add that follows a MatMul, with the bias as its second input. The others have the bias as
  /// their third.
  std::string bias_node;

  /// Weights that start with their output channels, as the node takes them.
  Tensor arranged(const Tensor& filters) const;
};

struct SiteModel {
  onnx::Model model;
  /// By the names of their nodes.
  std::map<std::string, Site> sites;
};

/// An equal model that is flattened and computes in float32, and in which each site has taken in
/// the scales and shifts that followed it, such as a BatchNorm.
SiteModel with_sites(const onnx::Model& model);

/// For the tensors of which that is plain, the axis of their channels, counted from the end.
std::map<std::string, int64_t> channel_axes(const ModelIndex& index,
                                            const std::map<std::string, Site>& sites);

/// `values` shaped to broadcast along `axis`, which counts from the end.
Tensor along_axis(std::span<const float> values, int64_t axis);

}  // namespace edgewise::quant
