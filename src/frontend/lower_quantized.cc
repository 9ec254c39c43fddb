// Quantization, and the operators that are a float operator between a Dequantize and a Quantize.
#include "frontend/quantized.h"
#include "frontend/spelling.h"
#include "ops/quantized.h"

namespace edgewise::onnx {
namespace {

constexpr auto kUint8 = static_cast<int64_t>(DType::kUint8);

/// The scale that is input `i`, and the zero point that may follow it.
Grid grid_at(const Site& s, size_t i, int64_t axis = 1) {
  return {s.input(i), optional_input(s, i + 1), axis};
}

Grid own_grid(const Site& s) {
  Grid grid = grid_at(s, 1, s.attributes().integer("axis", 1));
  grid.block_size = s.attributes().integer("block_size", 0);
  return grid;
}

Outputs lower_quantize(const Site& s) {
  const int64_t stated = s.attributes().integer("output_dtype", 0);
  const int64_t implied = s.has(2) ? static_cast<int64_t>(s.dtype(2)) : kUint8;
  ValueId x = s.input(0);
  Grid grid = own_grid(s);
  if (const int64_t precision = s.attributes().integer("precision", 0); precision != 0) {
    for (ValueId* operand : {&x, &grid.scale})
      *operand = s.b.cast(*operand, checked_dtype(precision));
  }
  return {quantize(s.b, x, grid, stated != 0 ? stated : implied)};
}

Outputs lower_dequantize(const Site& s) {
  const ValueId y = dequantize(s.b, s.input(0), own_grid(s));
  const int64_t stated = s.attributes().integer("output_dtype", 0);
  return {stated == 0 ? y : s.b.cast(y, checked_dtype(stated))};
}

Outputs lower_dynamic_quantize(const Site& s) {
  require(s.dtype(0) == DType::kFloat32, "the input must be float32");
  Builder& b = s.b;
  const ValueId x = s.input(0);
  const auto extreme = [&](OpKind reduction, OpKind with_zero) {
    return b.with_scalar(with_zero, b.reshape(reduce(b, reduction, x, all_axes(s.rank(0))), {}), 0);
  };
  const auto to_bytes = [&](ValueId real) { return b.add(Op::kQuantize, {real}); };
  const ValueId low = extreme(Op::kReduceMin, Op::kMin), high = extreme(Op::kReduceMax, Op::kMax);
  const ValueId range = b.add(Op::kSub, {high, low});
  const ValueId scale =
      b.add(Op::kWhere, {b.with_scalar(Op::kEqual, range, 0), b.filled(b.type(low), 1),
                         b.with_scalar(Op::kDiv, range, UINT8_MAX)});
  const ValueId zero_point = to_bytes(b.add(Op::kDiv, {b.with_scalar(Op::kMul, low, -1), scale}));

  // Adding 1.5 * 2^23 rounds a float to an integer, on a faster kernel than Round has.
  constexpr double kRounder = 3 << 22;
  const ValueId rounded = b.with_scalar(Op::kAdd, b.elementwise(Op::kDiv, {x, scale}), kRounder);
  const ValueId shift = b.with_scalar(Op::kSub, b.cast(zero_point, DType::kFloat32), kRounder);
  return {to_bytes(b.elementwise(Op::kAdd, {rounded, shift})), scale, zero_point};
}

/// Input `i`, dequantized by the two that follow it.
ValueId real_input(const Site& s, size_t i, int64_t axis = 1) {
  return dequantize(s.b, s.input(i), grid_at(s, i + 1, axis));
}

/// `y`, quantized by inputs `i` and `i + 1`. Without a zero point, its type is that of input
/// `like`.
Outputs quantized(const Site& s, ValueId y, size_t i, size_t like = 0) {
  const DType dtype = s.dtype(s.has(i + 1) ? i + 1 : like);
  return {quantize(s.b, y, grid_at(s, i), static_cast<int64_t>(dtype))};
}

/// A product's int32 bias, whose scale is that of the two operands together.
ValueId real_bias(const Site& s, size_t i) {
  const ValueId scale = s.b.elementwise(Op::kMul, {s.input(1), s.input(4)});
  const Shape shape = broadcast_shapes(s.shape(i), s.b.shape(scale));
  return dequantize(s.b, s.b.broadcast(s.input(i), shape), {scale, std::nullopt, -1});
}

Dims axis_order(const Site& s) {
  return s.flag("channels_last") ? channels_last_order(s.rank(0)) : all_axes(s.rank(0));
}

Outputs lower_quantized_conv(const Site& s) {
  const Dims order = axis_order(s);
  std::vector<ValueId> inputs = {s.b.transpose(real_input(s, 0), inverse_permutation(order)),
                                 real_input(s, 3, 0)};
  if (s.has(8)) inputs.push_back(real_bias(s, 8));
  return quantized(s, s.b.transpose(s.lower_as("Conv", inputs), order), 6);
}

Outputs lower_quantized_matmul(const Site& s) {
  return quantized(s, s.lower_as("MatMul", {real_input(s, 0, -2), real_input(s, 3, -1)}), 6);
}

Outputs lower_quantized_gemm(const Site& s) {
  std::vector<ValueId> inputs = {real_input(s, 0), real_input(s, 3, s.flag("transB") ? 0 : 1)};
  if (s.has(6)) {
    inputs.push_back(s.b.with_scalar(Op::kMul, real_bias(s, 6), s.attributes().real("alpha", 1)));
  }
  const ValueId y = s.lower_as("Gemm", inputs);
  if (!s.has(7)) s.refuse_input(8, "without a scale");
  return s.has(7) ? quantized(s, y, 7) : Outputs{y};
}

Outputs lower_quantized_concat(const Site& s) {
  std::vector<ValueId> parts = {real_input(s, 2)};
  for (size_t i = 5; i < s.inputs.size(); i += 3) parts.push_back(real_input(s, i));
  return quantized(s, s.lower_as("Concat", parts), 0, 2);
}

Outputs lower_quantized_where(const Site& s) {
  return quantized(s, s.lower_as("Where", {s.input(0), real_input(s, 1), real_input(s, 4)}), 7, 1);
}

Outputs lower_quantized_softmax(const Site& s) {
  Node softmax = s.node;
  softmax.attributes.set("axis", s.attributes().integer("axis", -1));
  const Site in_its_opset{s.b, softmax, s.attributes().integer("opset"), s.inputs};
  return quantized(s, in_its_opset.lower_as("Softmax", {real_input(s, 0)}), 3);
}

Lowering unary(std::string_view op, std::string_view float_op) {
  return {op, [=](const Site& s) {
            const Dims order = axis_order(s);
            const ValueId x = s.b.transpose(real_input(s, 0), inverse_permutation(order));
            return quantized(s, s.b.transpose(s.lower_as(float_op, {x}), order), 3);
          }};
}

Lowering quantized_binary(std::string_view op, std::string_view float_op) {
  return {op, [=](const Site& s) {
            return quantized(s, s.lower_as(float_op, {real_input(s, 0), real_input(s, 3)}), 6);
          }};
}

}  // namespace

std::span<const Lowering> quantized_lowerings() {
  static const Lowering table[] = {
      {"DequantizeLinear", lower_dequantize},
      {"DynamicQuantizeLinear", lower_dynamic_quantize},
      {"QLinearConv", lower_quantized_conv},
      {"QLinearMatMul", lower_quantized_matmul},
      {"QuantizeLinear", lower_quantize},
      {"com.microsoft.DequantizeLinear", lower_dequantize},
      {"com.microsoft.QGemm", lower_quantized_gemm},
      {"com.microsoft.QLinearConcat", lower_quantized_concat},
      {"com.microsoft.QLinearConv", lower_quantized_conv},
      {"com.microsoft.QLinearSoftmax", lower_quantized_softmax},
      {"com.microsoft.QLinearWhere", lower_quantized_where},
      {"com.microsoft.QuantizeLinear", lower_quantize},
      quantized_binary("com.microsoft.QLinearAdd", "Add"),
      quantized_binary("com.microsoft.QLinearMul", "Mul"),
      unary("com.microsoft.QLinearAveragePool", "AveragePool"),
      unary("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool"),
      unary("com.microsoft.QLinearLeakyRelu", "LeakyRelu"),
      unary("com.microsoft.QLinearSigmoid", "Sigmoid"),
  };
  return table;
}

}  // namespace edgewise::onnx
