#include "ops/quantized.h"

#include <cmath>

#include "base/interrupt.h"
#include "ops/activation.h"
#include "ops/op.h"
#include "ops/convolution.h"

namespace edgewise {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

DType type_to(const Attributes& attributes, std::initializer_list<DType> allowed) {
  const std::optional<DType> to = dtype_from_code(attributes.integer("to", 1));
  require(to && std::ranges::count(allowed, *to) == 1, "it cannot give that element type");
  return *to;
}

void expect_dtype(const Signature& s, size_t input, std::initializer_list<DType> allowed) {
  require(std::ranges::count(allowed, s.inputs[input].dtype) == 1, "input {} cannot be {}", input,
          name_of(s.inputs[input].dtype));
}

int32_t zero_point_of(const Attributes& attributes, std::string_view key) {
  const int64_t zero_point = attributes.integer(key, 0);
  require(zero_point >= INT16_MIN && zero_point <= UINT16_MAX, "zero point {} is out of range",
          zero_point);
  return static_cast<int32_t>(zero_point);
}

int32_t round_and_saturate(float x, int32_t zero_point, int32_t lowest, int32_t highest) {
  const auto low = static_cast<float>(lowest - zero_point),
             high = static_cast<float>(highest - zero_point);
  return static_cast<int32_t>(std::nearbyint(std::min(x > low ? x : low, high))) + zero_point;
}

float real_value(const TensorRef& x, int64_t i, const Affine& affine) {
  if (x.dtype == DType::kFloat32) return static_cast<float>(x.get(i));
  return static_cast<float>(x.get_int(i) - affine.zero_point) * affine.scale;
}

void end(const TensorRef& y, int64_t i, double value, const Ending& ending) {
  ending.to == DType::kUint8 ? y.set_int(i, ending.to_byte(static_cast<float>(value)))
                             : y.set(i, value);
}

std::vector<TensorType> infer_quantize(const Signature& s) {
  using enum DType;
  s.expect_inputs(1);
  expect_dtype(s, 0, {kFloat32});
  Affine::of(s.attributes);
  return {{type_to(s.attributes, {kUint8, kInt8, kUint16, kInt16}), s.inputs[0].shape}};
}

void evaluate_quantize(const Evaluation& e) {
  const TensorRef& y = e.outputs[0];
  const Affine affine = Affine::of(e.attributes);
  const int32_t levels = 1 << (8 * size_of(y.dtype));
  const int32_t lowest = y.dtype == DType::kInt8 || y.dtype == DType::kInt16 ? -levels / 2 : 0;
  for (int64_t i = 0, n = y.count(); i < n; ++i) {
    const float steps = static_cast<float>(e.inputs[0].get(i)) / affine.scale;
    y.set_int(i, round_and_saturate(steps, affine.zero_point, lowest, lowest + levels - 1));
  }
}

std::vector<TensorType> infer_dequantize(const Signature& s) {
  using enum DType;
  s.expect_inputs(1);
  expect_dtype(s, 0, {kUint8, kInt8, kUint16, kInt16, kInt32});
  Affine::of(s.attributes);
  return {{kFloat32, s.inputs[0].shape}};
}

void evaluate_dequantize(const Evaluation& e) {
  const Affine affine = Affine::of(e.attributes);
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i)
    e.outputs[0].set(i, real_value(e.inputs[0], i, affine));
}

std::vector<TensorType> infer_lookup(const Signature& s) {
  s.expect_inputs(1);
  expect_dtype(s, 0, {DType::kUint8, DType::kInt8});
  table_of(s.attributes);
  return {{type_to(s.attributes, {DType::kUint8, DType::kInt8}), s.inputs[0].shape}};
}

void evaluate_lookup(const Evaluation& e) {
  const ByteTable table = table_of(e.attributes);
  const auto* x = static_cast<const uint8_t*>(e.inputs[0].data);
  std::transform(x, x + e.inputs[0].count(), static_cast<uint8_t*>(e.outputs[0].data),
                 [&](uint8_t byte) { return table[byte]; });
}

std::vector<TensorType> infer_binary(const Signature& s) {
  s.expect_inputs(2);
  for (const size_t i : {0, 1}) expect_dtype(s, i, {DType::kUint8, DType::kFloat32});
  s.expect_type(1, {s.inputs[1].dtype, s.inputs[0].shape});
  return {{type_to(s.attributes, {DType::kUint8, DType::kFloat32}), s.inputs[0].shape}};
}

template <typename Operation>
void evaluate_binary(const Evaluation& e) {
  const Affine first = Affine::of(e.attributes), second = Affine::of(e.attributes, Affine::kSecond);
  const ActivationFunction activate(Activation::fused_in(e.attributes));
  const Ending ending = Ending::of(e.attributes);
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
    const float y =
        Operation()(real_value(e.inputs[0], i, first), real_value(e.inputs[1], i, second));
    end(e.outputs[0], i, activate(y), ending);
  }
}

std::vector<TensorType> infer_mean(const Signature& s) {
  s.expect_inputs(1);
  s.expect_rank(0, 2);
  expect_dtype(s, 0, {DType::kUint8});
  return {{type_to(s.attributes, {DType::kUint8, DType::kFloat32}), {s.inputs[0].shape[0], 1}}};
}

void evaluate_mean(const Evaluation& e) {
  const TensorRef& x = e.inputs[0];
  const Affine affine = Affine::of(e.attributes);
  const Ending ending = Ending::of(e.attributes);
  const int64_t length = x.shape[1];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    int64_t sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += x.get_int(row * length + i) - affine.zero_point;
    end(e.outputs[0], row, static_cast<float>(sum) * (affine.scale / static_cast<float>(length)),
        ending);
  }
}

/// The operands as the float primitive would have them.
std::vector<TensorType> as_floats(Types inputs) {
  std::vector<TensorType> types(inputs.begin(), inputs.end());
  types.erase(types.begin() + qweighted::kFactors);
  for (TensorType& type : types) type.dtype = DType::kFloat32;
  return types;
}

std::vector<TensorType> infer_product(std::string_view float_op, const Signature& s) {
  using namespace qweighted;
  using enum DType;
  s.expect_inputs(4, 5);
  expect_dtype(s, kInput, {kUint8});
  expect_dtype(s, kWeights, {kInt8});
  expect_dtype(s, kOffsets, {kInt32});
  if (s.inputs.size() > kResidual) expect_dtype(s, kResidual, {kUint8, kFloat32});
  const Shape shape = find_op(float_op).infer({s.attributes, as_floats(s.inputs)})[0].shape;
  s.expect_rank(kFactors, 2);
  s.expect_type(kFactors, {kFloat32, {s.inputs[kFactors].shape[0] == 3 ? 3 : 2, shape[1]}});
  return {{type_to(s.attributes, {kUint8, kFloat32, kInt32}), shape}};
}

void evaluate_product(const Evaluation& e) {
  using namespace qweighted;
  const TensorRef &x = e.inputs[kInput], &w = e.inputs[kWeights], &factors = e.inputs[kFactors];
  const TensorRef& y = e.outputs[0];
  const Window window = weighted::window(e.attributes, w.shape);
  const ActivationFunction activate(Activation::fused_in(e.attributes));
  const Affine residual = Affine::of(e.attributes, Affine::kSecond);
  const uint8_t padding = qweighted::padding(e.attributes);
  const Shape kernel(w.shape.from(3));
  const int64_t depth = w.shape[2], taps = element_count(kernel),
                pixels = element_count(x.shape.from(2));
  const auto* bytes = static_cast<const uint8_t*>(x.data);
  const auto* weights = static_cast<const int8_t*>(w.data);
  Ending ending = Ending::of(e.attributes);

  Dims at(y.rank(), 0);
  Dims tap(kernel.size(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    const int64_t channel = at[1];
    const int64_t first_plane = at[0] * x.shape[1] + channel / w.shape[1] * depth;
    int64_t sum = e.inputs[kOffsets].get_int(channel);
    for (int64_t t = 0; t < taps; ++t, advance(tap, kernel)) {
      const int64_t pixel = weighted::source_pixel(window, x.shape, at, tap);
      for (int64_t c = 0; c < depth; ++c) {
        sum += (pixel < 0 ? padding : bytes[(first_plane + c) * pixels + pixel]) *
               weights[(channel * depth + c) * taps + t];
      }
    }
    if (y.dtype == DType::kInt32) {
      y.set_int(i, sum);
      continue;
    }
    const auto factor = [&](int64_t row) {
      return static_cast<float>(factors.get(row * y.shape[1] + channel));
    };
    float value = static_cast<float>(static_cast<int32_t>(sum)) * factor(0) + factor(1);
    if (e.inputs.size() > kResidual) value += real_value(e.inputs[kResidual], i, residual);
    ending.multiplier = factors.shape[0] == 3 ? factor(2) : 1;
    end(y, i, activate(value), ending);
  }
}

Op product(std::string_view name, AxisRule axes) {
  const std::string_view float_op = name.substr(1);
  return {name, axes, [float_op](const Signature& s) { return infer_product(float_op, s); },
          evaluate_product,
          [float_op](const Signature& s) {
            return find_op(float_op).macs({s.attributes, as_floats(s.inputs)});
          }};
}

}  // namespace

Affine Affine::of(const Attributes& attributes, const Keys& keys) {
  return {static_cast<float>(attributes.real(keys.scale, 1)),
          zero_point_of(attributes, keys.zero_point)};
}

void Affine::write(Attributes& attributes, const Keys& keys) const {
  attributes.set(std::string(keys.scale), double{scale});
  attributes.set(std::string(keys.zero_point), int64_t{zero_point});
}

Attributes dequantize_attributes(const Affine& affine) {
  Attributes attributes;
  affine.write(attributes);
  return attributes;
}

Attributes quantize_attributes(const Affine& affine, DType to) {
  Attributes attributes = {{"to", static_cast<int64_t>(to)}};
  affine.write(attributes);
  return attributes;
}

Ending Ending::of(const Attributes& attributes) {
  return {type_to(attributes, {DType::kUint8, DType::kFloat32, DType::kInt32}),
          static_cast<float>(attributes.real("multiplier", 1)),
          zero_point_of(attributes, "to_zero_point")};
}

void Ending::write(Attributes& attributes) const {
  attributes.set("to", static_cast<int64_t>(to));
  attributes.set("multiplier", double{multiplier});
  attributes.set("to_zero_point", int64_t{zero_point});
}

uint8_t Ending::to_byte(float y) const {
  return round_and_saturate(y * multiplier, zero_point, 0, UINT8_MAX);
}

ByteTable table_of(const Attributes& attributes) {
  const std::string_view digits = attributes.text("table");
  ByteTable table{};
  require(digits.size() == 2 * table.size() && digits.find_first_not_of(kHexDigits) == digits.npos,
          "its table must be 256 bytes in hexadecimal");
  for (size_t i = 0; i < table.size(); ++i) {
    table[i] = 16 * kHexDigits.find(digits[2 * i]) + kHexDigits.find(digits[2 * i + 1]);
  }
  return table;
}

Attributes lookup_attributes(const ByteTable& table, DType to) {
  std::string digits;
  for (const uint8_t byte : table) digits += {kHexDigits[byte / 16], kHexDigits[byte % 16]};
  return {{"table", digits}, {"to", static_cast<int64_t>(to)}};
}

std::span<const Op> quantized_ops() {
  constexpr AxisRule kElementwise = AxisRule::kElementwise;
  static const Op table[] = {
      {"Dequantize", kElementwise, infer_dequantize, evaluate_dequantize},
      {"Lookup", kElementwise, infer_lookup, evaluate_lookup},
      {"QAdd", kElementwise, infer_binary, evaluate_binary<std::plus<float>>},
      {"QMul", kElementwise, infer_binary, evaluate_binary<std::multiplies<float>>},
      {"QReduceMean", AxisRule::kRowwise, infer_mean, evaluate_mean},
      {"Quantize", kElementwise, infer_quantize, evaluate_quantize},
      product("QConv", AxisRule::kOther),
      product("QLinear", AxisRule::kRowwise),
  };
  return table;
}

}  // namespace edgewise
