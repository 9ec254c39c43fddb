// The limits here are those that Qualcomm's compiler (QAIRT 2.51) showed for the SM8650.
#include "export/htp/htp.h"

#include <cctype>

#include "ops/resize.h"

namespace edgewise::htp {
namespace {

using enum OpKind;

// clang-format off
constexpr OpKind kPrimitives[] = {
    kAttention, kConv, kConvTranspose, kLinear, kMatMul, kAveragePool, kMaxPool, kResize,
    kArgMax, kArgMin, kLayerNorm, kLogSoftmax, kSoftmax,
    kReduceMax, kReduceMean, kReduceMin, kReduceSum,
    kAdd, kDiv, kMax, kMin, kMod, kMul, kPow, kPRelu, kSub,
    kCast, kEqual, kLess, kLessOrEqual, kWhere,
    kAbs, kAtan, kCeil, kClip, kCos, kCosh, kElu, kExp, kFloor, kGelu, kGeluTanh,
    kHardSigmoid, kHardSwish, kLeakyRelu, kLog, kMish, kReciprocal, kRound, kSigmoid, kSign,
    kSilu, kSin, kSoftplus, kSoftsign, kSqrt, kTan, kTanh,
    kConcat, kCopy, kGather, kPad, kScatterND, kView,
    kDequantize, kLookup, kQAdd, kQConv, kQLinear, kQMul, kQReduceMean, kQuantize};
// clang-format on

Refusal refuse_resize(const ops::Resize& resize, const Shape& from, const Shape& to) {
  using Rounding = ops::Resize::Rounding;
  if (from.size() < 3 || from.size() > target().max_rank || from[0] != to[0] || from[1] != to[1]) {
    return "it resizes more than the pixels of an image";
  }
  if (resize.is_nearest() && resize.transform == ops::Resize::Transform::kAsymmetric &&
      (resize.rounding == Rounding::kCeil || resize.rounding == Rounding::kPreferFloor)) {
    return "asymmetric coordinates cannot be rounded by ceil or round_prefer_floor";
  }
  return std::nullopt;
}

Refusal limits(const Graph& graph, const Node& node) {
  for (const ValueId x : values_of(node)) {
    const DType dtype = graph.type(x).dtype;
    if (dtype == DType::kFloat64 || dtype == DType::kBfloat16 || dtype == DType::kUint64) {
      return fmt::format("the HTP has no {}", name_of(dtype));
    }
  }
  const Op& op = node.op;
  const TensorType &x = graph.type(node.inputs[0]), &y = graph.type(node.outputs[0]);
  if (op == kCast && is_float(x.dtype) && y.dtype == DType::kInt64) {
    return "the HTP cannot cast floats to int64";
  }
  if (op.has(kQuantized) && y.dtype == DType::kInt32) return "the HTP keeps no int32 sums";
  if (op.is(kGather, kScatterND) && std::max(x.rank(), y.rank()) > target().max_rank) {
    return fmt::format("it has more than {} axes", target().max_rank);
  }
  if (op == kResize) return refuse_resize(op.get<ops::Resize>(), x.shape, y.shape);

  const Window window = window_of(graph, node).value_or(Window{});
  const size_t most = op == kMaxPool ? 2 : 3;
  if (window.size() > most) return fmt::format("it has more than {} spatial axes", most);
  const bool dilates = std::ranges::any_of(window, [](const Slide& s) { return s.dilation != 1; });
  return dilates && !op.is(kConv, kQConv) ? Refusal("it is dilated") : std::nullopt;
}

}  // namespace

// No rate is published or measured. They are guesses, and the same for each generation.
const Accelerator& target() {
  static constexpr Accelerator kHtp = {.name = "the HTP",
                                       .channel_multiple = 32,
                                       .on_chip_bytes = 8 << 20,
                                       .primitives = kPrimitives,
                                       .limits = limits,
                                       .costs = {.float16_macs_per_second = 4e12,
                                                 .int8_macs_per_second = 12e12,
                                                 .chip_bytes_per_second = 200e9,
                                                 .memory_bytes_per_second = 50e9,
                                                 .transpose_factor = 4,
                                                 .node_seconds = 1e-6,
                                                 .call_seconds = 100e-6}};
  return kHtp;
}

const Soc& find_soc(std::string_view name) {
  if (name.empty()) name = "sm8650";
  const auto lowercase = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<std::string> known;
  for (const Soc& soc : kSocs) {
    if (std::ranges::equal(soc.name, name, {}, lowercase, lowercase)) return soc;
    known.emplace_back(soc.name);
  }
  fail<InputError>("unknown SoC '{}'; use one of {}", name, some_of(known, ", "));
}

}  // namespace edgewise::htp
