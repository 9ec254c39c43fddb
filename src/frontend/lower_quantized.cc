// Quantization, and the operators that are a float operator between a Dequantize and a Quantize.
#include <numeric>

#include "frontend/common.h"
#include "ops/quantized.h"

namespace edgewise::onnx {
namespace {

/// The parameters of QuantizeLinear and DequantizeLinear. They hold one value, one for each index
/// along `axis`, one for each block along it, or else they broadcast.
struct QuantParams {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int64_t axis = 1;
  int64_t block_size = 0;
};

/// Calls `visit` with a zero of the C++ type for `dtype`.
template <typename Visit>
auto with_stored_type(DType dtype, const Visit& visit) {
  if (dtype == DType::kUint8) return visit(uint8_t{});
  if (dtype == DType::kInt8) return visit(int8_t{});
  if (dtype == DType::kUint16) return visit(uint16_t{});
  if (dtype == DType::kInt16) return visit(int16_t{});
  require(dtype == DType::kInt32, "{} is not a quantized type", name_of(dtype));
  return visit(int32_t{});
}

/// A scale or a zero point, repeated to `shape`.
ValueId spread(Builder& b, ValueId parameter, const QuantParams& q, const Shape& shape) {
  const TensorType& type = b.type(parameter);
  if (type.count() == 1) return b.broadcast(b.reshape(parameter, {}), shape);
  if (q.block_size == 0 && type.rank() > 1) return b.broadcast(parameter, shape);

  const size_t axis = checked_axis(q.axis, shape.size());
  if (q.block_size == 0) {
    require(agree(type.count(), shape[axis]), "it has {} scales or zero points for {} channels",
            type.count(), shape[axis]);
    return b.broadcast(along(b, parameter, axis, shape.size()), shape);
  }

  require<InvalidModelError>(q.block_size > 0, "block_size {} is out of range", q.block_size);
  const int64_t block = std::clamp<int64_t>(shape[axis], 1, q.block_size);
  Shape blocks = shape;
  blocks[axis] = ceil_div(shape[axis], block);
  if (!agree(type.shape, blocks)) {
    fail("blocks of {} need scales and zero points of shape {}, not {}", q.block_size,
         to_string(blocks), to_string(type.shape));
  }
  blocks[axis] *= block;
  return b.slice(b.reshape(repeated(b, parameter, axis + 1, block), blocks), axis, 0, shape[axis]);
}

ValueId spread_floats(Builder& b, ValueId parameter, const QuantParams& q, const Shape& shape) {
  return spread(b, b.cast(parameter, DType::kFloat32), q, shape);
}

bool is_known(const Builder& b, ValueId x) {
  return b.graph().constant(x) != nullptr && !is_open(b.shape(x));
}

bool is_known_float32(const Builder& b, const QuantParams& q) {
  return b.dtype(q.scale) == DType::kFloat32 && is_known(b, q.scale) &&
         (!q.zero_point || is_known(b, *q.zero_point));
}

/// The parameters as a primitive's attributes, if those can hold them.
std::optional<Affine> per_tensor(const Builder& b, const QuantParams& q) {
  if (!is_known_float32(b, q)) return std::nullopt;
  const Tensor scale = known_value(b, q.scale);
  const Tensor zero = q.zero_point ? known_value(b, *q.zero_point) : Tensor({DType::kInt32, {}});
  if (scale.count() != 1 || zero.count() != 1) return std::nullopt;
  return Affine{static_cast<float>(scale.get(0)), static_cast<int32_t>(zero.get_int(0))};
}

/// result[i] = convert(x[i], its scale, its zero point), for constants. Weights are too large for
/// the reference to do this.
template <typename From, typename To, typename Convert>
ValueId fold(Builder& b, ValueId x, const QuantParams& q, DType to, const Convert& convert) {
  const Shape& shape = b.shape(x);
  const auto spread_out = [&](ValueId parameter, DType dtype) {
    const ValueId dense = b.constant(b.graph().constant(b.cast(parameter, dtype))->dense());
    return *b.graph().constant(spread(b, dense, q, shape));
  };
  const Tensor scales = spread_out(q.scale, DType::kFloat32);
  const Tensor zeros =
      spread_out(q.zero_point.value_or(b.filled({DType::kInt32, {}}, 0)), DType::kInt32);
  const Tensor input = b.graph().constant(x)->dense();
  const Tensor result({to, shape});

  // Within a run, the scale and the zero point each move by a fixed stride.
  const auto innermost = [](const Tensor& tensor) {
    return tensor.layout().modes().empty() ? Mode{} : tensor.layout().modes().back();
  };
  const Mode scale_mode = innermost(scales), zero_mode = innermost(zeros);
  const int64_t run = std::gcd<int64_t, int64_t>(scale_mode.extent, zero_mode.extent);
  const int64_t scale_stride = scale_mode.stride, zero_stride = zero_mode.stride;
  for (int64_t first = 0, count = result.count(); first < count; first += run) {
    const auto* scale =
        reinterpret_cast<const float*>(scales.storage()) + scales.layout().at(first);
    const auto* zero = reinterpret_cast<const int32_t*>(zeros.storage()) + zeros.layout().at(first);
    const From* from = input.data<From>() + first;
    To* into = result.data<To>() + first;
    for (int64_t i = 0; i < run; ++i) {
      into[i] = To(convert(from[i], scale[i * scale_stride], zero[i * zero_stride]));
    }
  }
  return b.constant(result);
}

/// The result has the type of the scale.
ValueId dequantize(Builder& b, ValueId x, const QuantParams& q) {
  with_stored_type(b.dtype(x), [](auto) {});
  require(is_float(b.dtype(q.scale)), "the scale must be a float");
  require(!q.zero_point || b.dtype(*q.zero_point) == b.dtype(x),
          "the zero point must be {}, like its tensor", name_of(b.dtype(x)));
  if (is_known(b, x) && is_known_float32(b, q)) {
    const auto real = [](int64_t stored, float scale, int32_t zero_point) {
      return static_cast<float>(stored - zero_point) * scale;
    };
    return with_stored_type(b.dtype(x), [&]<typename Stored>(Stored) {
      return fold<Stored, float>(b, x, q, DType::kFloat32, real);
    });
  }
  const bool is_narrow = b.dtype(x) != DType::kInt32;
  if (const auto affine = per_tensor(b, q); affine && is_narrow) {
    return b.add(ops::Dequantize{*affine}, {x});
  }

  const Shape& shape = b.shape(x);
  ValueId y = is_narrow ? b.add(Op::kDequantize, {x}) : b.cast(x, DType::kFloat32);
  if (q.zero_point) y = b.add(Op::kSub, {y, spread_floats(b, *q.zero_point, q, shape)});
  y = b.add(Op::kMul, {y, spread_floats(b, q.scale, q, shape)});
  return b.cast(y, b.dtype(q.scale));
}

/// `element_type` is ONNX's. The 4-bit types give 8-bit tensors.
ValueId quantize(Builder& b, ValueId x, const QuantParams& q, int64_t element_type) {
  const auto* target = std::ranges::find(kQuantizedTypes, element_type, &QuantizedType::code);
  require<UnsupportedError>(target != std::end(kQuantizedTypes) && target->bits <= 16,
                            "it cannot quantize to ONNX element type {}", element_type);
  require(is_float(b.dtype(q.scale)), "the scale must be a float");
  x = b.cast(x, b.dtype(q.scale));
  if (is_known(b, x) && is_known_float32(b, q)) {
    const auto rounded = [&](float real, float scale, int32_t zero_point) {
      return target->saturate(double{std::rint(real / scale)} + zero_point);
    };
    return with_stored_type(target->dtype, [&]<typename Stored>(Stored) {
      return fold<float, Stored>(b, x, q, target->dtype, rounded);
    });
  }

  const std::optional<Affine> fixed = per_tensor(b, q);
  const Affine affine = fixed.value_or(Affine{});
  if (!fixed) {
    const Shape& shape = b.shape(x);
    x = b.add(Op::kDiv, {x, spread(b, q.scale, q, shape)});
    x = b.activate(b.cast(x, DType::kFloat32), {Op::kRound});
    if (q.zero_point) x = b.add(Op::kAdd, {x, spread_floats(b, *q.zero_point, q, shape)});
  }
  if (is_4_bit(element_type)) {
    const auto real = [&](double stored) { return (stored - affine.zero_point) * affine.scale; };
    x = b.activate(x, {Op::kClip, real(target->lowest), real(target->highest)});
  }
  return b.add(ops::Quantize{affine, target->dtype}, {x});
}

/// The scale that is input `i`, and the zero point that may follow it.
QuantParams params_at(const Context& c, size_t i, int64_t axis = 1) {
  return {c.input(i), c.optional(i + 1), axis, c.integer("block_size", 0)};
}

ValueId lower_quantize(const Context& c) {
  const int64_t stated = c.integer("output_dtype", 0);
  const auto implied = static_cast<int64_t>(c.has(2) ? c.dtype(2) : DType::kUint8);
  ValueId x = c.input(0);
  QuantParams q = params_at(c, 1, c.integer("axis", 1));
  if (const int64_t precision = c.integer("precision", 0); precision != 0) {
    x = c.b.cast(x, checked_dtype(precision));
    q.scale = c.b.cast(q.scale, checked_dtype(precision));
  }
  return quantize(c.b, x, q, stated != 0 ? stated : implied);
}

ValueId lower_dequantize(const Context& c) {
  const ValueId y = dequantize(c.b, c.input(0), params_at(c, 1, c.integer("axis", 1)));
  const int64_t stated = c.integer("output_dtype", 0);
  return stated == 0 ? y : c.b.cast(y, checked_dtype(stated));
}

Outputs lower_dynamic_quantize(const Context& c) {
  require(c.dtype(0) == DType::kFloat32, "the input must be float32");
  Builder& b = c.b;
  const ValueId x = c.input(0);
  const auto extreme = [&](OpKind reduction) {
    return b.reshape(reduce(b, reduction, x, all_axes(c.rank(0))), {});
  };
  const Outputs grid = b.add_many(Op::kFitGrid, {extreme(Op::kReduceMin), extreme(Op::kReduceMax)});
  return {b.elementwise(Op::kQuantizeOnGrid, {x, grid[0], grid[1]}), grid[0], grid[1]};
}

/// Input `i`, dequantized by the two that follow it.
ValueId real_input(const Context& c, size_t i, int64_t axis = 1) {
  return dequantize(c.b, c.input(i), params_at(c, i + 1, axis));
}

/// `y`, quantized by inputs `i` and `i + 1`. Without a zero point, it has the type of input `like`.
ValueId quantized(const Context& c, ValueId y, size_t i, size_t like = 0) {
  const DType dtype = c.dtype(c.has(i + 1) ? i + 1 : like);
  return quantize(c.b, y, params_at(c, i), static_cast<int64_t>(dtype));
}

/// The int32 bias of a convolution or a GEMM, whose scale is that of the two operands together.
ValueId real_bias(const Context& c, size_t i) {
  const ValueId scale = c.b.elementwise(Op::kMul, {c.input(1), c.input(4)});
  const Shape shape = broadcast_shapes(c.shape(i), c.b.shape(scale));
  return dequantize(c.b, c.b.broadcast(c.input(i), shape), {scale, std::nullopt, -1});
}

/// The float operator `op` between dequantized inputs and a quantized output. `axes` holds, for
/// each input that is not a bias, the axis along which its scales run.
ValueId lower_qlinear(const Context& c, std::string_view op, const Dims& axes) {
  constexpr size_t kConvBias = 8;
  Operands inputs;
  for (const int64_t axis : axes) inputs.emplace_back(real_input(c, 3 * inputs.size(), axis));
  if (c.has(kConvBias)) inputs.emplace_back(real_bias(c, kConvBias));
  const bool channels_last = c.flag("channels_last");
  const Dims order = channels_last ? channels_last_order(c.rank(0)) : Dims{};
  if (channels_last) inputs[0] = c.b.transpose(*inputs[0], inverse_permutation(order));
  const ValueId y = add_onnx(c.b, op, inputs, c.attributes());
  return quantized(c, channels_last ? c.b.transpose(y, order) : y, 3 * axes.size());
}

ValueId lower_quantized_gemm(const Context& c) {
  Operands inputs = {real_input(c, 0), real_input(c, 3, c.flag("transB") ? 0 : 1)};
  if (c.has(6)) {
    inputs.emplace_back(c.b.with_scalar(Op::kMul, real_bias(c, 6), c.real("alpha", 1)));
  }
  const ValueId y = add_onnx(c.b, "Gemm", inputs, c.attributes());
  if (!c.has(7)) c.refuse_input(8, "without a scale");
  return c.has(7) ? quantized(c, y, 7) : y;
}

ValueId lower_quantized_concat(const Context& c) {
  Operands parts = {real_input(c, 2)};
  for (size_t i = 5; i < c.inputs.size(); i += 3) parts.emplace_back(real_input(c, i));
  return quantized(c, add_onnx(c.b, "Concat", parts, c.attributes()), 0, 2);
}

ValueId lower_quantized_where(const Context& c) {
  const ValueId y = c.b.elementwise(Op::kWhere, {c.input(0), real_input(c, 1), real_input(c, 4)});
  return quantized(c, y, 7, 1);
}

ValueId lower_quantized_softmax(const Context& c) {
  const size_t axis = c.axis(-1);
  const AsRows rows(c.b, real_input(c, 0),
                    c.integer("opset") < 13 ? axes_from(axis, c.rank(0)) : only_axis(axis));
  return quantized(c, rows.restore(c.b.add(Op::kSoftmax, {rows.matrix})), 3);
}

}  // namespace

Lowerings quantized_lowerings() {
  return {
      {"DequantizeLinear", lower_dequantize, 3, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", lower_dynamic_quantize},
      {"QLinearConv", Lower(lower_qlinear, "Conv", {1, 0}), 9,
       "auto_pad dilations group kernel_shape pads strides"},
      {"QLinearMatMul", Lower(lower_qlinear, "MatMul", {-2, -1}), 8},
      // saturate applies to floats under 16 bits, which are refused.
      {"QuantizeLinear", lower_quantize, 3, "axis block_size output_dtype precision saturate"},
      {"com.microsoft.DequantizeLinear", lower_dequantize, 3, "axis block_size"},
      {"com.microsoft.QGemm", lower_quantized_gemm, 9, "alpha transA transB"},
      {"com.microsoft.QLinearAdd", Lower(lower_qlinear, "Add", {1, 1}), 8},
      {"com.microsoft.QLinearAveragePool", Lower(lower_qlinear, "AveragePool", {1}), 5,
       "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", lower_quantized_concat, kAnyCount, "axis"},
      {"com.microsoft.QLinearConv", Lower(lower_qlinear, "Conv", {1, 0}), 9,
       "auto_pad channels_last dilations group kernel_shape pads strides"},
      {"com.microsoft.QLinearGlobalAveragePool", Lower(lower_qlinear, "GlobalAveragePool", {1}), 5,
       "channels_last"},
      {"com.microsoft.QLinearLeakyRelu", Lower(lower_qlinear, "LeakyRelu", {1}), 5, "alpha"},
      {"com.microsoft.QLinearMul", Lower(lower_qlinear, "Mul", {1, 1}), 8},
      {"com.microsoft.QLinearSigmoid", Lower(lower_qlinear, "Sigmoid", {1}), 5},
      {"com.microsoft.QLinearSoftmax", lower_quantized_softmax, 5, "axis opset"},
      {"com.microsoft.QLinearWhere", lower_quantized_where, 9},
      {"com.microsoft.QuantizeLinear", lower_quantize, 3, "axis block_size output_dtype"},
  };
}

}  // namespace edgewise::onnx
