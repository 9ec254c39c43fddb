// The fused operators that ONNX Runtime's optimizer leaves in the models that it saves. They are
// spelled out, and the passes fuse them again.
#include "frontend/spelling.h"

namespace edgewise::onnx {
namespace {

/// x plus input `i`, if that is given.
ValueId plus_input(const Site& s, ValueId x, size_t i) {
  return s.has(i) ? s.b.elementwise(Op::kAdd, {x, s.input(i)}) : x;
}

ValueId apply_activation(const Site& s, ValueId x, const Attributes& parameters) {
  const std::string_view op = s.attributes().text("activation", "");
  return op.empty() ? x : spell(s.b, op, {x}, parameters);
}

Outputs lower_fused_conv(const Site& s) {
  const Attributes& given = s.attributes();
  const ValueId y = spell(s.b, "Conv", {s.input(0), s.input(1), optional_input(s, 2)}, given);
  const Floats values =
      given.has("activation_params") ? given.floats("activation_params") : Floats{};
  const bool clips = given.text("activation", "") == "Clip";
  Attributes parameters;
  if (!values.empty()) parameters.set(clips ? "min" : "alpha", values[0]);
  if (values.size() > 1) parameters.set(clips ? "max" : "beta", values[1]);
  return {apply_activation(s, plus_input(s, y, 3), parameters)};
}

Outputs lower_fused_gemm(const Site& s) {
  const Attributes& given = s.attributes();
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (given.has("activation_" + name)) parameters.set(name, given.real("activation_" + name));
  }
  const ValueId y = spell(s.b, "Gemm", {s.input(0), s.input(1), optional_input(s, 2)}, given);
  return {apply_activation(s, y, parameters)};
}

Outputs lower_fused_matmul(const Site& s) {
  const auto operand = [&](size_t i, const std::string& name) {
    Dims order = all_axes(s.rank(i));
    if (order.size() < 2) return s.input(i);
    if (s.flag("transBatch" + name)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (s.flag("trans" + name)) std::swap(order[order.size() - 2], order.back());
    return s.b.transpose(s.input(i), order);
  };
  const ValueId y = spell(s.b, "MatMul", {operand(0, "A"), operand(1, "B")});
  const double alpha = s.attributes().real("alpha", 1);
  return {alpha == 1 ? y : s.b.with_scalar(Op::kMul, y, alpha)};
}

Lowering gelu(std::string_view op, OpKind primitive) {
  return {op, [=](const Site& s) -> Outputs {
            return {s.b.activate(plus_input(s, s.input(0), 1), {primitive})};
          }};
}

Outputs lower_quick_gelu(const Site& s) {
  return {s.b.activate(s.input(0), {Op::kSilu, s.attributes().real("alpha", 1.702F)})};
}

Attributes tiny_epsilon(const Site& s) {
  return {{"epsilon", s.attributes().real("epsilon", 1e-12)}};
}

Outputs lower_skip_norm(const Site& s) {
  const ValueId sum = plus_input(s, plus_input(s, s.input(0), 4), 1);
  Outputs outputs = spell_all(s.b, "LayerNormalization", {sum, s.input(2), optional_input(s, 3)},
                              tiny_epsilon(s), 3);
  outputs.push_back(sum);
  return outputs;
}

Outputs lower_skip_rms_norm(const Site& s) {
  const ValueId sum = plus_input(s, plus_input(s, s.input(0), 3), 1);
  const Outputs norm =
      spell_all(s.b, "SimplifiedLayerNormalization", {sum, s.input(2)}, tiny_epsilon(s), 2);
  return {norm[0], s.b.filled(s.b.type(norm[1]), 0), norm[1], sum};
}

Outputs lower_embed_norm(const Site& s) {
  enum Input : uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kScale,
    kBias,
    kMask,
    kPositionIds
  };
  Builder& b = s.b;
  expect_rank(s, kIds, 2);
  const auto embed = [&](Input table, ValueId ids) {
    return spell(b, "Gather", {s.input(table), ids});
  };
  const ValueId positions =
      s.has(kPositionIds) ? s.input(kPositionIds) : counting(b, s.shape(kIds)[1]);
  ValueId sum =
      b.elementwise(Op::kAdd, {embed(kWords, s.input(kIds)), embed(kPositions, positions)});
  if (!s.has(kSegmentIds)) s.refuse_input(kSegments, "without segment ids");
  if (s.has(kSegmentIds))
    sum = b.elementwise(Op::kAdd, {sum, embed(kSegments, s.input(kSegmentIds))});
  expect_shape(s, kMask, s.shape(kIds));
  const ValueId mask = s.has(kMask) ? s.input(kMask) : b.filled({DType::kInt32, s.shape(kIds)}, 0);
  return {spell(b, "LayerNormalization", {sum, s.input(kScale), s.input(kBias)}, tiny_epsilon(s)),
          pick(b, reduce(b, Op::kReduceSum, mask, {1}), 1, 0), sum};
}

Outputs lower_integers_to_float(const Site& s) {
  Builder& b = s.b;
  const ValueId sums = spell(b, "MatMulInteger",
                             {s.input(0), s.input(1), optional_input(s, 4), optional_input(s, 5)});
  const ValueId scale = b.cast(b.elementwise(Op::kMul, {s.input(2), s.input(3)}), DType::kFloat32);
  const ValueId y = b.elementwise(Op::kMul, {b.cast(sums, DType::kFloat32), scale});
  return {plus_input(s, b.cast(y, s.dtype(2)), 6)};
}

Outputs lower_dynamic_matmul(const Site& s) {
  const Outputs x = spell_all(s.b, "DynamicQuantizeLinear", {s.input(0)}, {}, 3);
  return {spell(
      s.b, "com.microsoft.MatMulIntegerToFloat",
      {x[0], s.input(1), x[1], s.input(2), x[2], optional_input(s, 3), optional_input(s, 4)})};
}

/// Number `i` of those that are packed in `bytes`, from the lowest bits up.
int unpack(const uint8_t* bytes, int64_t i, int64_t bits) {
  return (bytes[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
}

/// The weights of MatMulNBits as float32 [outputs, depth].
Tensor unpacked_weights(const Site& s) {
  const int64_t depth = s.attributes().integer("K"), outputs = s.attributes().integer("N");
  const int64_t bits = s.attributes().integer("bits", 4),
                block = s.attributes().integer("block_size");
  require(bits == 2 || bits == 4 || bits == 8, "{} bits are not supported", bits);
  require(block > 0 && block % 8 == 0 && block <= 1 << 24, "block_size {} is out of range", block);
  require(!s.has(4), "g_idx is not supported");
  require(!s.flag("weight_prepacked"), "weight_prepacked is not supported; export plain weights");
  element_count(Shape{outputs, depth});
  const int64_t blocks = ceil_div(depth, block);
  const auto per_output = [&](size_t i, int64_t count) {
    const Tensor* tensor = s.b.graph().constant(s.b.reshape(s.input(i), {outputs, count}));
    require(tensor != nullptr, "input {} must be a constant", i);
    return tensor->dense();
  };
  require(s.dtype(1) == DType::kUint8, "the weights must be uint8");
  const Tensor packed = per_output(1, blocks * block * bits / 8), scales = per_output(2, blocks);
  const bool packs_zeros = s.has(3) && s.dtype(3) == DType::kUint8;
  const int64_t zeros_each = packs_zeros ? ceil_div(blocks * bits, 8) : blocks;
  const Tensor zeros =
      s.has(3) ? per_output(3, zeros_each) : Tensor::filled(scales.type(), 1 << (bits - 1));

  Tensor weights({DType::kFloat32, {outputs, depth}});
  float* next = weights.data<float>();
  const uint8_t* bytes = packed.data<uint8_t>();
  for (int64_t i = 0; i < scales.count(); ++i) {
    const auto scale = static_cast<float>(scales.get(i));
    const auto zero = static_cast<float>(
        packs_zeros ? unpack(zeros.data<uint8_t>() + i / blocks * zeros_each, i % blocks, bits)
                    : zeros.get(i));
    for (int64_t k = 0, count = std::min(block, depth - i % blocks * block); k < count; ++k) {
      *next++ = (static_cast<float>(unpack(bytes, i * block + k, bits)) - zero) * scale;
    }
  }
  return weights;
}

Outputs lower_packed_matmul(const Site& s) {
  Builder& b = s.b;
  const ValueId weights = b.transpose(b.constant(unpacked_weights(s)), {1, 0});
  const ValueId y = spell(b, "MatMul", {b.cast(s.input(0), DType::kFloat32), weights});
  return {plus_input(s, b.cast(y, s.dtype(0)), 5)};
}

}  // namespace

std::span<const Lowering> fused_lowerings() {
  static const Lowering table[] = {
      gelu("com.microsoft.BiasGelu", Op::kGelu),
      gelu("com.microsoft.FastGelu", Op::kGeluTanh),
      gelu("com.microsoft.Gelu", Op::kGelu),
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul},
      {"com.microsoft.EmbedLayerNormalization", lower_embed_norm},
      {"com.microsoft.FusedConv", lower_fused_conv},
      {"com.microsoft.FusedGemm", lower_fused_gemm},
      {"com.microsoft.FusedMatMul", lower_fused_matmul},
      {"com.microsoft.MatMulIntegerToFloat", lower_integers_to_float},
      {"com.microsoft.MatMulNBits", lower_packed_matmul},
      {"com.microsoft.QuickGelu", lower_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", lower_skip_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_rms_norm},
  };
  return table;
}

}  // namespace edgewise::onnx
