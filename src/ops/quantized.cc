#include "ops/quantized.h"

#include "base/interrupt.h"

namespace edgewise {
namespace {

DType one_of(DType to, std::initializer_list<DType> allowed) {
  require(std::ranges::count(allowed, to) == 1, "it cannot give that element type");
  return to;
}

void expect_dtype(const Signature& s, size_t input, std::initializer_list<DType> allowed) {
  require(std::ranges::count(allowed, s.inputs[input].dtype) == 1, "input {} cannot be {}", input,
          name_of(s.inputs[input].dtype));
}

void zero_point_field(Fields f, std::string_view name, int32_t& zero_point) {
  f(name, zero_point);
  require(zero_point >= INT16_MIN && zero_point <= UINT16_MAX, "zero point {} is out of range",
          zero_point);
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

void store(const TensorRef& y, int64_t i, double value, const OutputStage& stage) {
  stage.to == DType::kUint8 ? y.set_int(i, stage.to_byte(static_cast<float>(value)))
                            : y.set(i, value);
}

/// The operands as the float primitive would have them.
TensorTypes as_floats(Types inputs) {
  TensorTypes types(inputs.begin(), inputs.end());
  types.erase(types.begin() + qweighted::kFactors);
  for (TensorType& type : types) type.dtype = DType::kFloat32;
  return types;
}

ops::Convolution as_float(const ops::QConvolution& op) {
  return {op.kind == Op::kQLinear ? Op::kLinear : Op::kConv, op.geometry};
}

}  // namespace

void Affine::fields(Fields f, const std::string& prefix) {
  f(prefix + "scale", scale);
  zero_point_field(f, prefix + "zero_point", zero_point);
}

void OutputStage::fields(Fields f) {
  if (!f.reads() && to == DType::kFloat32) return;
  f("to", to), f("multiplier", multiplier);
  zero_point_field(f, "to_zero_point", zero_point);
}

uint8_t OutputStage::to_byte(float y) const {
  return round_and_saturate(y * multiplier, zero_point, 0, UINT8_MAX);
}

namespace ops {

void Lookup::fields(Fields f) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string digits;
  for (const uint8_t byte : table) digits += {kHexDigits[byte / 16], kHexDigits[byte % 16]};
  f("table", digits), f("to", to);
  require(digits.size() == 2 * table.size() && digits.find_first_not_of(kHexDigits) == digits.npos,
          "its table must be 256 bytes in hexadecimal");
  for (size_t i = 0; i < table.size() && f.reads(); ++i) {
    table[i] = 16 * kHexDigits.find(digits[2 * i]) + kHexDigits.find(digits[2 * i + 1]);
  }
}

void QBinary::fields(Fields f) {
  if (f.reads() || first != Affine{}) first.fields(f);
  if (f.reads() || second != Affine{}) second.fields(f, "second_");
  activation.fused_fields(f), output.fields(f);
}

void QConvolution::fields(Fields f) {
  geometry.fields(f), activation.fused_fields(f), f("padding", padding), output.fields(f);
  if (f.reads() || residual != Affine{}) residual.fields(f, "second_");
}

TensorTypes Quantize::infer(const Signature& s) const {
  using enum DType;
  s.expect_inputs(1);
  expect_dtype(s, 0, {kFloat32});
  return {{one_of(to, {kUint8, kInt8, kUint16, kInt16}), s.inputs[0].shape}};
}

void Quantize::evaluate(const Evaluation& e) const {
  const TensorRef& y = e.outputs[0];
  const int32_t levels = 1 << (8 * size_of(y.dtype));
  const int32_t lowest = y.dtype == DType::kInt8 || y.dtype == DType::kInt16 ? -levels / 2 : 0;
  for (int64_t i = 0, n = y.count(); i < n; ++i) {
    const float steps = static_cast<float>(e.inputs[0].get(i)) / affine.scale;
    y.set_int(i, round_and_saturate(steps, affine.zero_point, lowest, lowest + levels - 1));
  }
}

TensorTypes FitGrid::infer(const Signature& s) const {
  s.expect_inputs(2);
  for (const size_t i : {0, 1}) s.expect_type(i, {DType::kFloat32, {}});
  return {{DType::kFloat32, {}}, {DType::kUint8, {}}};
}

void FitGrid::evaluate(const Evaluation& e) const {
  const float low = std::min(static_cast<float>(e.inputs[0].get(0)), 0.0F);
  const float range = std::max(static_cast<float>(e.inputs[1].get(0)), 0.0F) - low;
  const float scale = range == 0 ? 1 : range / UINT8_MAX;
  e.outputs[0].set(0, scale);
  e.outputs[1].set_int(0, OutputStage{DType::kUint8}.to_byte(-low / scale));
}

TensorTypes QuantizeOnGrid::infer(const Signature& s) const {
  s.expect_inputs(3);
  const Shape& shape = s.inputs[0].shape;
  for (const size_t i : {0, 1}) s.expect_type(i, {DType::kFloat32, shape});
  s.expect_type(2, {DType::kUint8, shape});
  return {{DType::kUint8, shape}};
}

void QuantizeOnGrid::evaluate(const Evaluation& e) const {
  for (int64_t i = 0, count = e.outputs[0].count(); i < count; ++i) {
    const OutputStage stage{DType::kUint8, 1, static_cast<int32_t>(e.inputs[2].get_int(i))};
    e.outputs[0].set_int(i, stage.to_byte(static_cast<float>(e.inputs[0].get(i)) /
                                          static_cast<float>(e.inputs[1].get(i))));
  }
}

TensorTypes Dequantize::infer(const Signature& s) const {
  using enum DType;
  s.expect_inputs(1);
  expect_dtype(s, 0, {kUint8, kInt8, kUint16, kInt16, kInt32});
  return {{kFloat32, s.inputs[0].shape}};
}

void Dequantize::evaluate(const Evaluation& e) const {
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i)
    e.outputs[0].set(i, real_value(e.inputs[0], i, affine));
}

TensorTypes Lookup::infer(const Signature& s) const {
  s.expect_inputs(1);
  expect_dtype(s, 0, {DType::kUint8, DType::kInt8});
  return {{one_of(to, {DType::kUint8, DType::kInt8}), s.inputs[0].shape}};
}

void Lookup::evaluate(const Evaluation& e) const {
  const auto* x = static_cast<const uint8_t*>(e.inputs[0].data);
  std::transform(x, x + e.inputs[0].count(), static_cast<uint8_t*>(e.outputs[0].data),
                 [&](uint8_t byte) { return table[byte]; });
}

TensorTypes QBinary::infer(const Signature& s) const {
  s.expect_inputs(2);
  for (const size_t i : {0, 1}) expect_dtype(s, i, {DType::kUint8, DType::kFloat32});
  s.expect_type(1, {s.inputs[1].dtype, s.inputs[0].shape});
  return {{one_of(output.to, {DType::kUint8, DType::kFloat32}), s.inputs[0].shape}};
}

void QBinary::evaluate(const Evaluation& e) const {
  for (int64_t i = 0, n = e.outputs[0].count(); i < n; ++i) {
    const float a = real_value(e.inputs[0], i, first), b = real_value(e.inputs[1], i, second);
    store(e.outputs[0], i, activation(kind == Op::kQAdd ? a + b : a * b), output);
  }
}

TensorTypes QReduceMean::infer(const Signature& s) const {
  const Size rows = s.only_input(2).shape[0];
  expect_dtype(s, 0, {DType::kUint8});
  return {{one_of(output.to, {DType::kUint8, DType::kFloat32}), {rows, 1}}};
}

void QReduceMean::evaluate(const Evaluation& e) const {
  const TensorRef& x = e.inputs[0];
  const int64_t length = x.shape[1];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    int64_t sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += x.get_int(row * length + i) - affine.zero_point;
    store(e.outputs[0], row, static_cast<float>(sum) * (affine.scale / static_cast<float>(length)),
          output);
  }
}

TensorTypes QConvolution::infer(const Signature& s) const {
  using namespace qweighted;
  using enum DType;
  s.expect_inputs(4, 5);
  expect_dtype(s, kInput, {kUint8});
  expect_dtype(s, kWeights, {kInt8});
  expect_dtype(s, kOffsets, {kInt32});
  if (s.inputs.size() > kResidual) expect_dtype(s, kResidual, {kUint8, kFloat32});
  const Shape shape = as_float(*this).infer({as_floats(s.inputs)})[0].shape;
  s.expect_rank(kFactors, 2);
  s.expect_type(kFactors, {kFloat32, {s.inputs[kFactors].shape[0] == 3 ? 3 : 2, shape[1]}});
  return {{one_of(output.to, {kUint8, kFloat32, kInt32}), shape}};
}

void QConvolution::evaluate(const Evaluation& e) const {
  using namespace qweighted;
  const TensorRef &x = e.inputs[kInput], &w = e.inputs[kWeights], &factors = e.inputs[kFactors];
  const TensorRef& y = e.outputs[0];
  const Window window = geometry.window(Dims(w.shape.from(3)));
  const Shape kernel(w.shape.from(3));
  const int64_t depth = w.shape[2], taps = element_count(kernel),
                pixels = element_count(x.shape.from(2));
  const auto* bytes = static_cast<const uint8_t*>(x.data);
  const auto* weights = static_cast<const int8_t*>(w.data);
  OutputStage stage = output;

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
    stage.multiplier = factors.shape[0] == 3 ? factor(2) : 1;
    store(y, i, activation(value), stage);
  }
}

Regions QConvolution::regions(Types inputs) const {
  Regions regions = as_float(*this).regions(as_floats(inputs));
  regions.insert(regions.begin() + qweighted::kFactors, Region{Reach::kWhole, 1});
  return regions;
}

int64_t QConvolution::macs(Types inputs) const { return as_float(*this).macs(as_floats(inputs)); }

}  // namespace ops
}  // namespace edgewise
