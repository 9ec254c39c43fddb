#include "export/ane/ane.h"

#include "ops/rows.h"

namespace edgewise::ane {
namespace {

using enum OpKind;

// clang-format off
constexpr OpKind kPrimitives[] = {
    kAttention, kConv, kConvTranspose, kLinear, kMatMul, kAveragePool, kMaxPool, kResize,
    kArgMax, kArgMin, kLayerNorm, kLogSoftmax, kSoftmax,
    kReduceMax, kReduceMean, kReduceMin, kReduceProd, kReduceSum,
    kConcat, kCopy, kGather, kPad, kView, kCast, kQuantize, kDequantize, kWhere,
    kAdd, kSub, kMul, kDiv, kMod, kPow, kMax, kMin, kPRelu, kEqual, kLess, kLessOrEqual,
    kAbs, kAcos, kAsin, kAtan, kAtanh, kCeil, kClip, kCos, kCosh, kElu, kErf, kExp,
    kFloor, kGelu, kGeluTanh, kHardSigmoid, kHardSwish, kLeakyRelu, kLog, kMish,
    kReciprocal, kRound, kSigmoid, kSign, kSilu, kSin, kSinh, kSoftplus, kSoftsign, kSqrt,
    kTan, kTanh};
// clang-format on

bool is_integer_arithmetic(const Op& op) {
  return op.is(kAbs, kAdd, kDiv, kMatMul, kMod, kMul, kPow, kReduceProd, kReduceSum, kSub);
}

bool suits_types(const Op& op, DType from, DType to) {
  if (op == kQuantize) return size_of(to) == 1;
  if (op == kDequantize) return size_of(from) == 1;
  // Nothing would wrap around.
  if (op == kCast)
    return is_float(to) || size_of(to) >= 4 || to == DType::kBool || from == DType::kBool;
  // These are right on integers of any width, although Core ML holds them in other types.
  if (is_float(from) || op.has(kCompares) ||
      op.is(kArgMax, kArgMin, kClip, kConcat, kCopy, kGather, kMax, kMin, kReduceMax, kReduceMin,
            kSign, kView, kWhere)) {
    return true;
  }
  return size_of(from) == 1 ? op == kMaxPool : size_of(from) >= 4 && is_integer_arithmetic(op);
}

Refusal limits(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  const auto fits_int32 = [](int64_t x) { return std::in_range<int32_t>(x); };
  for (const ValueId x : node.inputs) {
    if (graph.type(x).count() == 0) return "Core ML has no empty tensors";
    const Tensor* constant = is_float(graph.type(x).dtype) ? nullptr : graph.constant(x);
    if (constant != nullptr && is_integer_arithmetic(op) &&
        !std::ranges::all_of(constant->ints(), fits_int32)) {
      return "Core ML computes with 32-bit integers, and a constant is beyond them";
    }
  }
  const DType from = graph.type(node.inputs[0]).dtype, to = graph.type(node.outputs[0]).dtype;
  if (!suits_types(op, from, to)) {
    return fmt::format("Core ML has no {} from {} to {}", op.name(), name_of(from), name_of(to));
  }
  if (const auto* arg = op.as<ops::ArgReduce>(); arg != nullptr && arg->last) {
    return "Core ML has no select_last_index";
  }
  const std::optional<Window> window = window_of(graph, node);
  if (!window) return std::nullopt;
  if (window->size() > 3) return "Core ML has no windows of more than three dimensions";
  if (op.is(kAveragePool, kMaxPool)) {
    const auto dilates = [](const Slide& slide) { return slide.reach() != slide.size; };
    if (std::ranges::any_of(*window, dilates)) return "Core ML has no dilated pooling";
  } else if (graph.constant(node.inputs[weighted::kWeights]) == nullptr &&
             (op == kConvTranspose ||
              std::ranges::any_of(*window, [](const Slide& s) { return s.dilation > 1; }))) {
    return "a transposed or dilated convolution needs constant weights";
  }
  return std::nullopt;
}

}  // namespace

// Apple documents the rank and the 64 bytes. The other limits are third parties' findings on an M1,
// and the costs are orders of magnitude for that chip.
const Accelerator& target() {
  static constexpr Accelerator kEngine = {.name = "Core ML",
                                          .max_rank = coreml::kMaxProgramRank,
                                          .max_compute_rank = coreml::kMaxProgramRank,
                                          .max_extent = 16384,
                                          .last_axis_bytes = 64,
                                          .on_chip_bytes = 2 << 20,
                                          .primitives = kPrimitives,
                                          .limits = limits,
                                          .costs = {.float16_macs_per_second = 5e12,
                                                    .int8_macs_per_second = 5e12,
                                                    .chip_bytes_per_second = 3e11,
                                                    .memory_bytes_per_second = 6e10,
                                                    .transpose_factor = 2,
                                                    .node_seconds = 2e-6,
                                                    .call_seconds = 2.3e-4}};
  return kEngine;
}

}  // namespace edgewise::ane
