// Matmuls and convolutions of integers, whose int32 sums are exact, and of packed weights.
#include <numeric>

#include "frontend/common.h"
#include "ops/quantized.h"

namespace edgewise::onnx {
namespace {

constexpr size_t kInputZero = 2;
constexpr size_t kWeightZero = 3;

/// Input `i` as int32, or a zero if it is absent.
ValueId zero_point(const Context& c, size_t i) {
  return c.has(i) ? c.b.cast(c.input(i), DType::kInt32) : c.b.filled({DType::kInt32, {}}, 0);
}

/// Operand `i` less its zero point, as int32. A vector of zero points runs along `axis`.
ValueId centred(const Context& c, size_t i, int64_t axis) {
  ValueId zero = zero_point(c, i + kInputZero);
  if (c.b.type(zero).rank() == 1 && c.b.type(zero).count() > 1) {
    zero = along(c.b, zero, checked_axis(axis, c.rank(i)), c.rank(i));
  }
  return c.b.add(Op::kSub, {c.b.cast(c.input(i), DType::kInt32), c.b.broadcast(zero, c.shape(i))});
}

/// Whether QLinear or QConv can serve: they need constant weights and one zero point for x.
bool suits_integer_kernels(const Context& c) {
  for (const size_t i : {0, 1}) {
    require(c.dtype(i) == DType::kUint8 || c.dtype(i) == DType::kInt8,
            "input {} must be uint8 or int8", i);
    require(!c.has(i + kInputZero) || c.dtype(i + kInputZero) == c.dtype(i),
            "the zero point of input {} must have its type", i);
  }
  return c.constant(1) != nullptr && c.has_elements(1) &&
         (!c.has(kWeightZero) || c.constant(kWeightZero) != nullptr) &&
         (!c.has(kInputZero) || element_count(c.shape(kInputZero)) == 1);
}

/// An input as uint8, and its zero point as an int32 scalar.
struct UnsignedInput {
  ValueId values;
  ValueId zero;
};

UnsignedInput unsigned_input(const Context& c) {
  const ValueId zero = c.b.reshape(zero_point(c, kInputZero), {});
  if (c.dtype(0) == DType::kUint8) return {c.input(0), zero};
  ops::Lookup flip;
  std::iota(flip.table.begin(), flip.table.end(), uint8_t{128});
  return {c.b.add(flip, {c.input(0)}), c.b.with_scalar(Op::kAdd, zero, 128)};
}

/// Weights less their zero points can need nine bits, so this gives them as int8 plus a remainder
/// for each filter. `weights` is [groups, outputs, inputs, taps...].
std::pair<Tensor, Ints> split_weights(const Tensor& weights, const Tensor& zero_points) {
  const int64_t filters = element_count(weights.shape().before(2)),
                length = weights.count() / filters;
  require(zero_points.count() == 1 || zero_points.count() == filters,
          "it has {} zero points for {} output channels", zero_points.count(), filters);
  // Read as int8, a uint8 with its top bit flipped is 128 less.
  const int flip = weights.dtype() == DType::kUint8 ? 128 : 0;
  const Tensor stored = weights.dense(), narrow({DType::kInt8, weights.shape()});
  Ints remainders(filters);
  for (int64_t i = 0; i < filters; ++i) {
    const std::span filter(narrow.data<int8_t>() + i * length, length);
    std::ranges::transform(std::span(stored.data<uint8_t>() + i * length, length), filter.begin(),
                           [&](uint8_t byte) { return static_cast<int8_t>(byte ^ flip); });
    remainders[i] = flip - zero_points.get_int(i % zero_points.count());
    const auto [low, high] = std::ranges::minmax(filter);
    if (low + remainders[i] < INT8_MIN || high + remainders[i] > INT8_MAX) continue;
    for (int8_t& weight : filter) weight = static_cast<int8_t>(weight + remainders[i]);
    remainders[i] = 0;
  }
  return {narrow, remainders};
}

/// The sums of (x - its zero point) * weights, for int8 weights. `op` is a QLinear or a QConv.
ValueId int8_sums(Builder& b, const UnsignedInput& x, const Tensor& weights, const Op& op,
                  const Window& window) {
  const int64_t filters = element_count(weights.shape().before(2));
  const int64_t length = weights.count() / filters;
  const ValueId negated_sums = tabulate(b, {DType::kInt32, {filters}}, [&](int64_t i) {
    const int8_t* filter = weights.data<int8_t>() + i * length;
    return static_cast<int32_t>(-std::accumulate(filter, filter + length, int64_t{0}));
  });
  const ValueId offsets = b.elementwise(Op::kMul, {negated_sums, x.zero});
  const ValueId factors = b.filled({DType::kFloat32, {2, filters}}, 0);
  return add_windowed(b, op, {x.values, b.constant(weights), offsets, factors}, window);
}

ValueId exact_sums(const Context& c, const UnsignedInput& x, ValueId weights, const Op& op,
                   const Window& window) {
  Builder& b = c.b;
  const auto [narrow, remainders] =
      split_weights(known_value(b, weights), known_value(b, zero_point(c, kWeightZero)));
  const ValueId y = int8_sums(b, x, narrow, op, window);
  if (std::ranges::all_of(remainders, [](int64_t r) { return r == 0; })) return y;

  // A remainder multiplies the sum of its filter's inputs, which a filter of ones gives.
  Shape ones = b.shape(weights);
  const int64_t groups = ones[0], outputs = std::exchange(ones[1], 1);
  const ValueId totals =
      int8_sums(b, x, Tensor::filled({DType::kInt8, ones}, 1).dense(), op, window);
  const Shape& shape = b.shape(y);
  const ValueId factors = b.constant(Tensor::of_ints({groups, outputs, 1}, remainders));
  const ValueId rest = b.elementwise(
      Op::kMul, {b.reshape(totals, {shape[0], groups, 1, element_count(shape.from(2))}),
                 b.cast(factors, DType::kInt32)});
  return b.add(Op::kAdd, {y, b.reshape(rest, shape)});
}

ValueId lower_integer_matmul(const Context& c) {
  if (!suits_integer_kernels(c) || c.rank(0) == 0 || c.rank(1) != 2) {
    const ValueId x = centred(c, 0, -2);
    return matmul(c.b, x, centred(c, 1, -1));
  }
  Builder& b = c.b;
  Shape shape = c.shape(0);
  const int64_t depth = c.shape(1)[0], columns = c.shape(1)[1];
  if (!agree(shape.back(), depth)) {
    fail("cannot multiply {} by {}", to_string(shape), to_string(c.shape(1)));
  }
  UnsignedInput x = unsigned_input(c);
  x.values = b.reshape(x.values, {element_count(shape) / depth, depth});
  const ValueId weights = b.reshape(b.transpose(c.input(1), {1, 0}), {1, columns, depth});
  const ops::QConvolution linear{.kind = Op::kQLinear, .output = {DType::kInt32}};
  const ValueId y = exact_sums(c, x, weights, linear, {});
  shape.back() = columns;
  return b.reshape(y, shape);
}

ValueId lower_integer_conv(const Context& c) {
  if (!suits_integer_kernels(c)) {
    return add_onnx(c.b, "Conv", {centred(c, 0, 0), centred(c, 1, 0)}, c.attributes());
  }
  const ValueId weights = grouped_weights(c);
  Window window = resolved_window(c, Dims(c.shape(1).from(2)));
  UnsignedInput x = unsigned_input(c);
  const Tensor* zero = c.b.graph().constant(x.zero);
  if (zero == nullptr && std::ranges::any_of(window, &Slide::is_padded)) {
    // Only the running model knows the zero point, so the window cannot pad with it.
    x.values = c.b.add(ops::Pad{take_pads(window)}, {x.values, c.b.cast(x.zero, DType::kUint8)});
  }
  const ops::QConvolution conv{
      .padding = static_cast<uint8_t>(zero != nullptr ? zero->get_int(0) : 0),
      .output = {DType::kInt32}};
  return exact_sums(c, x, weights, conv, window);
}

ValueId lower_integers_to_float(const Context& c) {
  Builder& b = c.b;
  const ValueId sums =
      add_onnx(b, "MatMulInteger", {c.input(0), c.input(1), c.optional(4), c.optional(5)});
  const ValueId scale = b.cast(b.elementwise(Op::kMul, {c.input(2), c.input(3)}), DType::kFloat32);
  const ValueId y = b.elementwise(Op::kMul, {b.cast(sums, DType::kFloat32), scale});
  return plus_input(c, b.cast(y, c.dtype(2)), 6);
}

ValueId lower_dynamic_matmul(const Context& c) {
  const Outputs x = add_onnx_many(c.b, "DynamicQuantizeLinear", {c.input(0)}, 3);
  return add_onnx(c.b, "com.microsoft.MatMulIntegerToFloat",
                  {x[0], c.input(1), x[1], c.input(2), x[2], c.optional(3), c.optional(4)});
}

}  // namespace

Lowerings integer_lowerings() {
  return {
      {"ConvInteger", lower_integer_conv, 4, "auto_pad dilations group kernel_shape pads strides"},
      {"MatMulInteger", lower_integer_matmul, 4},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul, 5},
      {"com.microsoft.MatMulIntegerToFloat", lower_integers_to_float, 7},
  };
}

}  // namespace edgewise::onnx
