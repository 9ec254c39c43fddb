#include "quantize/source/qdq.h"

namespace edgewise::quant {
namespace {

constexpr const char* kRuntimeDomain = "com.microsoft";

/// Each scale serves `run` values in a row, in turn.
template <typename Integer>
Tensor to_steps(const Tensor& values, std::span<const float> scales, int64_t run, DType dtype) {
  const Tensor dense = values.dense();
  Tensor steps({dtype, values.shape()});
  const float* from = dense.data<float>();
  auto* to = steps.data<Integer>();
  for (const float* end = from + int64_t{dense.count()}; from != end;) {
    for (const float scale : scales) {
      for (int64_t i = 0; i < run; ++i) *to++ = static_cast<Integer>(std::rint(*from++ / scale));
    }
  }
  return steps;
}

}  // namespace

std::string QdqWriter::add(Editor& editor, std::string_view op, std::vector<std::string> inputs,
                           int bits, Attributes attributes) {
  std::string output = editor.add(op, std::move(inputs), std::move(attributes));
  if (opset_ < (bits == 4 || bits == 16 ? 21 : 13)) {
    editor.last().domain = kRuntimeDomain;
    has_own_operators_ = true;
  }
  return output;
}

std::string QdqWriter::round(Editor& editor, const std::string& x, const ops::Quantize& rounding) {
  const auto& [affine, dtype] = rounding;
  const int bits = 8 * static_cast<int>(size_of(dtype));
  const std::string scale =
      editor.constant(Tensor::filled({DType::kFloat32, {}}, affine.scale), "scale");
  const std::string zero =
      editor.constant(Tensor::filled({dtype, {}}, affine.zero_point), "zero_point");
  const std::string steps = add(editor, "QuantizeLinear", {x, scale, zero}, bits);
  return add(editor, "DequantizeLinear", {steps, scale, zero}, bits);
}

std::string QdqWriter::constant(Editor& editor, const Constant& constant, size_t axis,
                                std::string_view role) {
  const auto& [values, grid] = constant;
  if (!grid) return editor.constant(values, role);
  const std::vector<float> scales(grid->scales.begin(), grid->scales.end());
  const Shape channels{std::ssize(scales)};
  const int64_t run = element_count(values.shape().from(axis + 1));
  const Tensor steps = grid->bits == 32 ? to_steps<int32_t>(values, scales, run, DType::kInt32)
                                        : to_steps<int8_t>(values, scales, run, DType::kInt8);
  const int64_t packed = grid->bits == 4 ? onnx::kInt4 : 0;
  return add(editor, "DequantizeLinear",
             {editor.constant(steps, role, packed),
              editor.constant(Tensor::of_floats(channels, scales), fmt::format("{}_scale", role)),
              editor.constant(Tensor({steps.dtype(), channels}), fmt::format("{}_zero_point", role),
                              packed)},
             grid->bits, {{"axis", static_cast<int64_t>(axis)}});
}

void QdqWriter::look_up(Editor& editor, onnx::Node gather, const Int8Table& table) {
  const std::string scales =
      editor.add("Gather", {editor.constant(table.scales, "table_scale"), gather.inputs[1]});
  gather.inputs[0] = editor.constant(table.bytes, "table");
  editor.put(std::move(gather));
  editor.extend([&](const std::string& bytes) {
    editor.add("Mul", {editor.add("Cast", {bytes}, {{"to", static_cast<int64_t>(DType::kFloat32)}}),
                       scales});
  });
}

void QdqWriter::finish(onnx::Model& model) const {
  if (has_own_operators_) model.other_opsets.emplace(kRuntimeDomain, 1);
}

}  // namespace edgewise::quant
