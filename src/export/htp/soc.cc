// The limits here are those that Qualcomm's compiler (QAIRT 2.51) showed for the SM8650.
#include <cctype>

#include "export/htp/htp.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/resize.h"

namespace edgewise::htp {
namespace {

// clang-format off
constexpr OpKind kPrimitives[] = {
    Op::kAttention, Op::kConv, Op::kConvTranspose, Op::kLinear, Op::kMatMul, Op::kAveragePool, Op::kMaxPool, Op::kResize,
    Op::kArgMax, Op::kArgMin, Op::kLayerNorm, Op::kLogSoftmax, Op::kSoftmax,
    Op::kReduceMax, Op::kReduceMean, Op::kReduceMin, Op::kReduceSum,
    Op::kAdd, Op::kDiv, Op::kMax, Op::kMin, Op::kMod, Op::kMul, Op::kPow, Op::kPRelu, Op::kSub,
    Op::kCast, Op::kEqual, Op::kLess, Op::kLessOrEqual, Op::kWhere,
    Op::kAbs, Op::kAtan, Op::kCeil, Op::kClip, Op::kCos, Op::kCosh, Op::kElu, Op::kExp, Op::kFloor, Op::kGelu, Op::kGeluTanh,
    Op::kHardSigmoid, Op::kHardSwish, Op::kLeakyRelu, Op::kLog, Op::kMish, Op::kReciprocal, Op::kRound, Op::kSigmoid, Op::kSign,
    Op::kSilu, Op::kSin, Op::kSoftplus, Op::kSoftsign, Op::kSqrt, Op::kTan, Op::kTanh,
    Op::kConcat, Op::kCopy, Op::kGather, Op::kPad, Op::kScatterND, Op::kView,
    Op::kDequantize, Op::kLookup, Op::kQAdd, Op::kQConv, Op::kQLinear, Op::kQMul, Op::kQReduceMean, Op::kQuantize};
// clang-format on

/// No rate is published or measured. They are guesses, and the same for each generation.
constexpr Accelerator kHtp = {.max_rank = 5,
                              .max_compute_rank = 4,
                              .channel_multiple = 32,
                              .on_chip_bytes = 8 << 20,
                              .primitives = kPrimitives,
                              .costs = {.float_macs_per_second = 4e12,
                                        .byte_macs_per_second = 12e12,
                                        .chip_bytes_per_second = 200e9,
                                        .memory_bytes_per_second = 50e9,
                                        .transpose_factor = 4,
                                        .node_seconds = 1e-6,
                                        .call_seconds = 100e-6}};

constexpr Soc kSocs[] = {{"sm8550", 43, kHtp}, {"sm8650", 57, kHtp}, {"sm8750", 69, kHtp}};

using Refusal = std::optional<std::string>;

Refusal refuse_window(const Graph& graph, const Node& node) {
  const bool pools = node.op.as<ops::Pool>();
  const Window window =
      pools ? node.op.get<ops::Pool>().window()
            : weighted::window(node.op, graph.shape(node.inputs[weighted::kWeights]));
  const size_t most = node.op == Op::kMaxPool ? 2 : 3;
  if (window.size() > most) return fmt::format("it has more than {} spatial axes", most);
  const bool dilates = std::ranges::any_of(window, [](const Slide& s) { return s.dilation != 1; });
  if (dilates && (pools || node.op == Op::kConvTranspose)) return "it is dilated";
  return std::nullopt;
}

Refusal refuse_resize(const Graph& graph, const Node& node) {
  const Shape &from = graph.shape(node.inputs[0]), &to = graph.shape(node.outputs[0]);
  if (from.size() < 3 || from.size() > kHtp.max_rank || from[0] != to[0] || from[1] != to[1]) {
    return "it resizes more than the pixels of an image";
  }
  using Resize = ops::Resize;
  const auto& resize = node.op.get<Resize>();
  const bool ceils = resize.rounding == Resize::Rounding::kCeil;
  if (resize.is_nearest() && resize.transform == Resize::Transform::kAsymmetric &&
      (ceils || resize.rounding == Resize::Rounding::kPreferFloor)) {
    return fmt::format("asymmetric coordinates cannot be rounded by {}",
                       ceils ? "ceil" : "round_prefer_floor");
  }
  return std::nullopt;
}

}  // namespace

std::span<const Soc> socs() { return kSocs; }

const Soc& find_soc(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::string known;
  for (const Soc& soc : kSocs) {
    if (std::ranges::equal(soc.name, name, {}, lower, lower)) return soc;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", soc.name);
  }
  fail("unknown SoC '{}'; use one of {}", name, known);
}

std::optional<std::string> refusal(const Graph& graph, const Node& node) {
  if (!kHtp.runs(node.op.kind()))
    return fmt::format("Edgewise has no form of {} for the HTP", node.op.name());
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId x : *values) {
      const DType dtype = graph.type(x).dtype;
      if (dtype == DType::kFloat64 || dtype == DType::kBfloat16 || dtype == DType::kUint64) {
        return fmt::format("the HTP has no {}", name_of(dtype));
      }
    }
  }
  const TensorType &x = graph.type(node.inputs[0]), &y = graph.type(node.outputs[0]);
  if (node.op == Op::kCast && is_float(x.dtype) && y.dtype == DType::kInt64) {
    return "the HTP cannot cast floats to int64";
  }
  if (node.op.as<ops::QConvolution>() && y.dtype == DType::kInt32)
    return "the HTP keeps no int32 sums";
  if ((node.op.is(Op::kGather, Op::kScatterND)) && std::max(x.rank(), y.rank()) > kHtp.max_rank) {
    return fmt::format("it has more than {} axes", kHtp.max_rank);
  }
  if (node.op == Op::kResize) return refuse_resize(graph, node);
  const bool slides =
      node.op.is(Op::kConv, Op::kConvTranspose) || node.op == Op::kQConv || node.op.as<ops::Pool>();
  return slides ? refuse_window(graph, node) : std::nullopt;
}

}  // namespace edgewise::htp
