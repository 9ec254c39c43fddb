#pragma once

#include <tuple>

#include "export/onnx/export.h"
#include "export/onnx/model_builder.h"
#include "ops/quantized.h"

namespace edgewise::onnx {

/// Knows where each value of a graph is in the model that is being built. Views and Dequantize
/// nodes are put off until something reads them. So views cancel, and a DequantizeLinear stands
/// right in front of its reader.
class Exporter {
 public:
  Exporter(const Graph& graph, const Dialect& dialect);

  const Graph& graph() const { return graph_; }
  ModelBuilder& model() { return model_; }
  /// Null for a constant.
  const Frame* frame(ValueId x) const { return graph_.constant(x) ? nullptr : &held_.at(x).frame; }
  /// The frame in which a convolution or a pool has `x`.
  Frame image_frame(ValueId x) const { return Frame::of(graph_.shape(x), dialect_.is_npu); }
  /// Null unless the dialect has one.
  const Form* form(const edgewise::Node& node) const;

  /// A tensor of shape `shape` that is `view` of `x`.
  Name read(ValueId x, const Shape& shape, const Layout& view, bool as_image = false);
  /// `x`, reshaped.
  Name read(ValueId x, const Shape& shape) { return read(x, shape, Frame::of(shape).layout); }
  Name read(ValueId x) { return read(x, graph_.shape(x)); }
  /// `x` in a frame that is whole.
  Name read(ValueId x, const Need& need);
  /// All of the tensor that holds `x`.
  Name read_holder(ValueId x) { return write_dequantized(held(x), held(x).name); }
  /// A layer's weights or bias, which start with its output channels, reshaped. `role` names a
  /// constant.
  Name read_per_channel(ValueId x, const Shape& shape, std::string_view role);
  /// [groups, outputs, inputs, taps...] as ConvTranspose takes them.
  Name read_transposed_weights(ValueId x);

  void define(ValueId x, Name name, Frame frame);
  void define_view(ValueId y, ValueId x, const Layout& view) { held_[y] = viewed(x, view); }
  void define_dequantized(ValueId y, ValueId x, const Affine& affine);

  /// The scale and the zero point, as inputs of QuantizeLinear or DequantizeLinear.
  std::pair<Name, Name> parameters(const Affine& affine, DType stored);

  Model finish() &&;

 private:
  struct Held {
    Name name;
    Frame frame;
    DType dtype;
    /// If the tensor has yet to be dequantized.
    std::optional<Affine> affine;
  };

  Held held(ValueId x);
  Held viewed(ValueId x, const Layout& view);
  Name write_view(const Held& held, const Shape& shape, bool as_image = false);
  Name write_move(const Held& held, const Name& x, const Shape& from, const Move& move);
  Name write_dequantized(const Held& held, const Name& stored);
  Name write_requantized(const Held& held, const Name& real);
  Name write_constant(const Tensor& tensor);
  Name write_quantized(const Tensor& real, const Quantization& quantization, size_t axis,
                       std::string_view role);

  const Graph& graph_;
  const Dialect& dialect_;
  ModelBuilder model_;
  std::map<ValueId, Held> held_;

  // What has been written once is used again.
  std::map<std::tuple<Name, Ints, Ints, int64_t, bool>, Name> views_;
  std::map<std::tuple<Name, Move::Kind, Ints>, Name> moves_;
  std::map<std::tuple<float, int32_t, DType>, std::pair<Name, Name>> parameters_;
  std::map<std::pair<Name, Name>, Name> dequantized_;
  std::map<std::pair<ValueId, Ints>, Name> weights_;
};

}  // namespace edgewise::onnx
