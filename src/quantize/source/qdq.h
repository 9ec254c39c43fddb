// Adds the ONNX nodes of a quantized model to an edited one.
#pragma once

#include "quantize/edits.h"
#include "quantize/source/editor.h"

namespace edgewise::quant {

/// Where the model's opset is too old for a QuantizeLinear or a DequantizeLinear, it uses ONNX
/// Runtime's own, since a newer opset would change the meaning of other nodes.
class QdqWriter {
 public:
  explicit QdqWriter(int64_t opset) : opset_(opset) {}

  // Each gives the name of its float result.
  std::string round(Editor& editor, const std::string& x, const ops::Quantize& rounding);
  /// The scales of the grid run along `axis`.
  std::string constant(Editor& editor, const Constant& constant, size_t axis,
                       std::string_view role);
  /// Puts `gather` on the rows of `table`.
  static void look_up(Editor& editor, onnx::Node gather, const Int8Table& table);

  /// Declares the opsets that were needed.
  void finish(onnx::Model& model) const;

 private:
  std::string add(Editor& editor, std::string_view op, std::vector<std::string> inputs, int bits,
                  Attributes attributes = {});

  int64_t opset_;
  bool has_own_operators_ = false;
};

}  // namespace edgewise::quant
