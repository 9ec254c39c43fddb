#include "export/ane/ane.h"

#include <algorithm>
#include <utility>

#include "formats/coreml/program.h"
#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/rows.h"

namespace edgewise::ane {
namespace {

// clang-format off
constexpr OpKind kPrimitives[] = {
    Op::kAttention, Op::kConv, Op::kConvTranspose, Op::kLinear, Op::kMatMul, Op::kAveragePool, Op::kMaxPool, Op::kResize,
    Op::kArgMax, Op::kArgMin, Op::kLayerNorm, Op::kLogSoftmax, Op::kSoftmax,
    Op::kReduceMax, Op::kReduceMean, Op::kReduceMin, Op::kReduceProd, Op::kReduceSum,
    Op::kConcat, Op::kCopy, Op::kGather, Op::kPad, Op::kView, Op::kCast, Op::kQuantize, Op::kDequantize, Op::kWhere,
    Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMod, Op::kPow, Op::kMax, Op::kMin, Op::kPRelu, Op::kEqual, Op::kLess, Op::kLessOrEqual,
    Op::kAbs, Op::kAcos, Op::kAsin, Op::kAtan, Op::kAtanh, Op::kCeil, Op::kClip, Op::kCos, Op::kCosh, Op::kElu, Op::kErf, Op::kExp,
    Op::kFloor, Op::kGelu, Op::kGeluTanh, Op::kHardSigmoid, Op::kHardSwish, Op::kLeakyRelu, Op::kLog, Op::kMish,
    Op::kReciprocal, Op::kRound, Op::kSigmoid, Op::kSign, Op::kSilu, Op::kSin, Op::kSinh, Op::kSoftplus, Op::kSoftsign, Op::kSqrt,
    Op::kTan, Op::kTanh};

/// What gives the right result on integers of any width, although Core ML holds them in other types.
constexpr OpKind kOnAnyIntegers[] = {
    Op::kArgMax, Op::kArgMin, Op::kCast, Op::kClip, Op::kConcat, Op::kCopy, Op::kDequantize, Op::kEqual, Op::kGather, Op::kLess,
    Op::kLessOrEqual, Op::kMax, Op::kMin, Op::kReduceMax, Op::kReduceMin, Op::kSign, Op::kView, Op::kWhere};
constexpr OpKind kOnWideIntegers[] = {
    Op::kAbs, Op::kAdd, Op::kDiv, Op::kMatMul, Op::kMod, Op::kMul, Op::kPow, Op::kReduceProd, Op::kReduceSum, Op::kSub};
// clang-format on

bool lists(std::span<const OpKind> names, const Op& name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_beyond_int32(const Tensor* constant) {
  return constant != nullptr && !is_float(constant->dtype()) &&
         !std::ranges::all_of(constant->ints(),
                              [](int64_t x) { return std::in_range<int32_t>(x); });
}

bool suits_types(const Graph& graph, const Node& node) {
  const DType from = graph.type(node.inputs[0]).dtype, to = graph.type(node.outputs[0]).dtype;
  if (node.op == Op::kQuantize) return size_of(to) == 1;
  if (node.op == Op::kDequantize) return size_of(from) == 1;
  // Nothing would wrap around.
  if (node.op == Op::kCast) {
    return is_float(to) || size_of(to) >= 4 || to == DType::kBool || from == DType::kBool;
  }
  return is_float(from) || lists(kOnAnyIntegers, node.op) ||
         (size_of(from) == 1 ? node.op == Op::kMaxPool
                             : size_of(from) >= 4 && lists(kOnWideIntegers, node.op));
}

}  // namespace

// Apple documents the rank and the 64 bytes. The other limits are third parties' findings on an M1,
// and the costs are orders of magnitude for that chip.
const Accelerator& target() {
  static const Accelerator engine = {
      .max_rank = coreml::kMaxProgramRank,
      .max_compute_rank = coreml::kMaxProgramRank,
      .max_extent = 16384,
      .last_axis_bytes = 64,
      .on_chip_bytes = 2 << 20,
      .primitives = kPrimitives,
      .costs = {.float_macs_per_second = 5e12,
                .byte_macs_per_second = 5e12,
                .chip_bytes_per_second = 3e11,
                .memory_bytes_per_second = 6e10,
                .transpose_factor = 2,
                .node_seconds = 2e-6,
                .call_seconds = 2.3e-4},
  };
  return engine;
}

std::optional<std::string> refusal(const Graph& graph, const Node& node) {
  if (node.op.has(kQuantized)) return "it was compiled to integer kernels; give the .onnx model";
  for (const OpKind op : {node.op.kind(), node.op.activation().kind}) {
    if (op != Op::kNone && !target().runs(op))
      return fmt::format("the export has no form for {}", name_of(op));
  }
  const auto is_empty = [&](ValueId x) { return graph.type(x).count() == 0; };
  if (std::ranges::any_of(node.inputs, is_empty)) return "Core ML has no empty tensors";
  if (!suits_types(graph, node)) {
    return fmt::format("Core ML has no {} from {} to {}", node.op.name(),
                       name_of(graph.type(node.inputs[0]).dtype),
                       name_of(graph.type(node.outputs[0]).dtype));
  }
  if (lists(kOnWideIntegers, node.op) && std::ranges::any_of(node.inputs, [&](ValueId x) {
        return is_beyond_int32(graph.constant(x));
      })) {
    return "Core ML computes with 32-bit integers, and a constant is beyond them";
  }
  const bool pools = node.op.is(Op::kMaxPool, Op::kAveragePool);
  if ((pools || node.op.is(Op::kConv, Op::kConvTranspose)) &&
      graph.type(node.inputs[0]).rank() > target().max_rank) {
    return "Core ML has no windows of more than three dimensions";
  }
  const auto dilates = [](const Slide& slide) { return slide.reach() != slide.size; };
  if (pools && std::ranges::any_of(node.op.get<ops::Pool>().window(), dilates)) {
    return "Core ML has no dilated pooling";
  }
  if (node.op.as<ops::ArgReduce>() && node.op.get<ops::ArgReduce>().last) {
    return "Core ML has no select_last_index";
  }
  if (node.op.is(Op::kConv, Op::kConvTranspose) &&
      graph.constant(node.inputs[weighted::kWeights]) == nullptr) {
    const Window window = weighted::window(node.op, graph.shape(node.inputs[weighted::kWeights]));
    if (node.op == Op::kConvTranspose ||
        std::ranges::any_of(window, [](const Slide& slide) { return slide.dilation > 1; })) {
      return "a transposed or dilated convolution needs constant weights";
    }
  }
  return std::nullopt;
}

}  // namespace edgewise::ane
