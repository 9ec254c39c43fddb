// MatMulInteger and ConvInteger, whose int32 sums are exact.
#include <numeric>

#include "frontend/spelling.h"
#include "ops/quantized.h"

namespace edgewise::onnx {
namespace {

constexpr size_t kInputZero = 2;
constexpr size_t kWeightZero = 3;

/// Input `i` as int32, or a zero if it is absent.
ValueId zero_point(const Site& s, size_t i) {
  return s.has(i) ? s.b.cast(s.input(i), DType::kInt32) : s.b.filled({DType::kInt32, {}}, 0);
}

/// Operand `i` less its zero point, as int32. A vector of zero points runs along `axis`.
ValueId centred(const Site& s, size_t i, int64_t axis) {
  ValueId zero = zero_point(s, i + kInputZero);
  if (s.b.type(zero).rank() == 1 && s.b.type(zero).count() > 1) {
    zero = along(s.b, zero, checked_axis(axis, s.rank(i)), s.rank(i));
  }
  return s.b.add(Op::kSub, {s.b.cast(s.input(i), DType::kInt32), s.b.broadcast(zero, s.shape(i))});
}

/// Whether QLinear or QConv can serve: they need constant weights and one zero point for x.
bool suits_integer_kernels(const Site& s) {
  for (const size_t i : {0, 1}) {
    require(s.dtype(i) == DType::kUint8 || s.dtype(i) == DType::kInt8,
            "input {} must be uint8 or int8", i);
    require(!s.has(i + kInputZero) || s.dtype(i + kInputZero) == s.dtype(i),
            "the zero point of input {} must have its type", i);
  }
  const Graph& graph = s.b.graph();
  return graph.constant(s.input(1)) != nullptr && graph.type(s.input(1)).count() > 0 &&
         (!s.has(kWeightZero) || graph.constant(s.input(kWeightZero)) != nullptr) &&
         (!s.has(kInputZero) || graph.type(s.input(kInputZero)).count() == 1);
}

/// The input as uint8, and its zero point as an int32 scalar.
struct UnsignedInput {
  explicit UnsignedInput(const Site& s)
      : values(s.input(0)), zero(s.b.reshape(zero_point(s, kInputZero), {})) {
    if (s.dtype(0) == DType::kUint8) return;
    ByteTable flipped;
    std::iota(flipped.begin(), flipped.end(), uint8_t{128});
    values = s.b.add(ops::Lookup{flipped}, {values});
    zero = s.b.with_scalar(Op::kAdd, zero, 128);
  }

  ValueId values;
  ValueId zero;
};

/// Weights less their zero points, which can need nine bits, as int8 plus a remainder per filter.
struct SplitWeights {
  /// `weights` is [groups, outputs, inputs, taps...].
  SplitWeights(const Tensor& weights, const Tensor& zero_points)
      : bytes({DType::kInt8, weights.shape()}),
        remainders(element_count(weights.shape().before(2))) {
    const int64_t filters = std::ssize(remainders), length = weights.count() / filters;
    require(zero_points.count() == 1 || zero_points.count() == filters,
            "it has {} zero points for {} output channels", zero_points.count(), filters);
    // Read as int8, a uint8 with its top bit flipped is 128 less.
    const int flip = weights.dtype() == DType::kUint8 ? 128 : 0;
    const Tensor stored = weights.dense();
    for (int64_t i = 0; i < filters; ++i) {
      const std::span filter(bytes.data<int8_t>() + i * length, length);
      std::ranges::transform(std::span(stored.data<uint8_t>() + i * length, length), filter.begin(),
                             [&](uint8_t byte) { return static_cast<int8_t>(byte ^ flip); });
      remainders[i] = flip - zero_points.get_int(i % zero_points.count());
      const auto [low, high] = std::ranges::minmax(filter);
      if (low + remainders[i] < INT8_MIN || high + remainders[i] > INT8_MAX) continue;
      for (int8_t& weight : filter) weight = static_cast<int8_t>(weight + remainders[i]);
      remainders[i] = 0;
    }
  }

  Tensor bytes;
  Ints remainders;
};

/// Adds a QLinear or a QConv, given its inputs.
using AddProduct = std::function<ValueId(std::vector<ValueId>)>;

/// The sums of (x - its zero point) * weights, for int8 weights.
ValueId sum_products(Builder& b, const UnsignedInput& x, const Tensor& weights,
                     const AddProduct& add_product) {
  const int64_t filters = element_count(weights.shape().before(2));
  const int64_t length = weights.count() / filters;
  const Tensor negated_sums({DType::kInt32, {filters}});
  for (int64_t i = 0; i < filters; ++i) {
    const int8_t* filter = weights.data<int8_t>() + i * length;
    negated_sums.ref().set_int(i, -std::accumulate(filter, filter + length, int64_t{0}));
  }

  return add_product({x.values, b.constant(weights),
                      b.elementwise(Op::kMul, {b.constant(negated_sums), x.zero}),
                      b.filled({DType::kFloat32, {2, filters}}, 0)});
}

ValueId exact_product(const Site& s, const UnsignedInput& x, ValueId weights,
                      const AddProduct& add_product) {
  Builder& b = s.b;
  const SplitWeights split(*b.graph().constant(weights),
                           *b.graph().constant(zero_point(s, kWeightZero)));
  const ValueId y = sum_products(b, x, split.bytes, add_product);
  if (std::ranges::all_of(split.remainders, [](int64_t r) { return r == 0; })) return y;

  // A remainder multiplies the sum of its filter's inputs: a product with ones, one for each group.
  Shape ones = b.shape(weights);
  const int64_t groups = ones[0], outputs = std::exchange(ones[1], 1);
  const ValueId totals =
      sum_products(b, x, Tensor::filled({DType::kInt8, ones}, 1).dense(), add_product);
  const Shape& shape = b.shape(y);
  const ValueId remainders = b.constant(Tensor::of_ints({groups, outputs, 1}, split.remainders));
  const ValueId rest = b.elementwise(
      Op::kMul, {b.reshape(totals, {shape[0], groups, 1, element_count(shape.from(2))}),
                 b.cast(remainders, DType::kInt32)});
  return b.add(Op::kAdd, {y, b.reshape(rest, shape)});
}

Outputs lower_integer_matmul(const Site& s) {
  if (!suits_integer_kernels(s) || s.rank(0) == 0 || s.rank(1) != 2) {
    return {s.lower_as("MatMul", {centred(s, 0, -2), centred(s, 1, -1)})};
  }
  Builder& b = s.b;
  Shape shape = s.shape(0);
  const int64_t depth = s.shape(1)[0], columns = s.shape(1)[1];
  if (shape.back() != depth) {
    fail("cannot multiply {} by {}", to_string(shape), to_string(s.shape(1)));
  }
  UnsignedInput x(s);
  x.values = b.reshape(x.values, {element_count(shape) / depth, depth});
  const ValueId weights = b.reshape(b.transpose(s.input(1), {1, 0}), {1, columns, depth});
  const ValueId y = exact_product(s, x, weights, [&](std::vector<ValueId> inputs) {
    return b.add(ops::QConvolution{.kind = Op::kQLinear, .output = {DType::kInt32}},
                 std::move(inputs));
  });
  shape.back() = columns;
  return {b.reshape(y, shape)};
}

Outputs lower_integer_conv(const Site& s) {
  if (!suits_integer_kernels(s)) return {s.lower_as("Conv", {centred(s, 0, 0), centred(s, 1, 0)})};
  const ValueId weights = grouped_weights(s);
  Window window = resolved_window(s, s.shape(1).from(2));
  UnsignedInput x(s);
  const Tensor* zero = s.b.graph().constant(x.zero);
  if (zero == nullptr && std::ranges::any_of(window, &Slide::is_padded)) {
    // Only the running model knows the zero point, so the window cannot pad with it.
    x.values = s.b.add(ops::Pad{take_pads(window)}, {x.values, s.b.cast(x.zero, DType::kUint8)});
  }
  const ops::QConvolution conv{
      .padding = static_cast<uint8_t>(zero != nullptr ? zero->get_int(0) : 0),
      .output = {DType::kInt32}};
  return {exact_product(s, x, weights, [&](std::vector<ValueId> inputs) {
    return add_windowed(s.b, conv, std::move(inputs), window);
  })};
}

}  // namespace

std::span<const Lowering> integer_lowerings() {
  static const Lowering table[] = {
      {"ConvInteger", lower_integer_conv},
      {"MatMulInteger", lower_integer_matmul},
  };
  return table;
}

}  // namespace edgewise::onnx
