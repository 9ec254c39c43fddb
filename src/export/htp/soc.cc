// The limits here are those that Qualcomm's compiler (QAIRT 2.51) showed for the SM8650.
#include <cctype>

#include "export/htp/htp.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"

namespace edgewise::htp {
namespace {

// clang-format off
constexpr std::string_view kPrimitives[] = {
    "Attention", "Conv", "ConvTranspose", "Linear", "MatMul", "AveragePool", "MaxPool", "Resize",
    "ArgMax", "ArgMin", "LayerNorm", "LogSoftmax", "Softmax",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
    "Add", "Div", "Max", "Min", "Mod", "Mul", "Pow", "PRelu", "Sub",
    "Cast", "Equal", "Less", "LessOrEqual", "Where",
    "Abs", "Atan", "Ceil", "Clip", "Cos", "Cosh", "Elu", "Exp", "Floor", "Gelu", "GeluTanh",
    "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish", "Reciprocal", "Round", "Sigmoid", "Sign",
    "Silu", "Sin", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh",
    "Concat", "Copy", "Gather", "Pad", "ScatterND", "View",
    "Dequantize", "Lookup", "QAdd", "QConv", "QLinear", "QMul", "QReduceMean", "Quantize"};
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
  const bool pools = node.op.ends_with("Pool");
  const Window window =
      pools ? Pool(node.attributes).window
            : weighted::window(node.attributes, graph.shape(node.inputs[weighted::kWeights]));
  const size_t most = node.op == "MaxPool" ? 2 : 3;
  if (window.size() > most) return fmt::format("it has more than {} spatial axes", most);
  const bool dilates = std::ranges::any_of(window, [](const Slide& s) { return s.dilation != 1; });
  if (dilates && (pools || node.op == "ConvTranspose")) return "it is dilated";
  return std::nullopt;
}

Refusal refuse_resize(const Graph& graph, const Node& node) {
  const Shape &from = graph.shape(node.inputs[0]), &to = graph.shape(node.outputs[0]);
  if (from.size() < 3 || from.size() > kHtp.max_rank || from[0] != to[0] || from[1] != to[1]) {
    return "it resizes more than the pixels of an image";
  }
  const Attributes& a = node.attributes;
  const std::string_view rounding = a.text("nearest_mode", "round_prefer_floor");
  if (a.text("mode", "nearest") == "nearest" &&
      a.text("coordinate_transformation_mode", "") == "asymmetric" &&
      (rounding == "ceil" || rounding == "round_prefer_floor")) {
    return fmt::format("asymmetric coordinates cannot be rounded by {}", rounding);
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
  if (!kHtp.runs(node.op)) return fmt::format("Edgewise has no form of {} for the HTP", node.op);
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId x : *values) {
      const DType dtype = graph.type(x).dtype;
      if (dtype == DType::kFloat64 || dtype == DType::kBfloat16 || dtype == DType::kUint64) {
        return fmt::format("the HTP has no {}", name_of(dtype));
      }
    }
  }
  const TensorType &x = graph.type(node.inputs[0]), &y = graph.type(node.outputs[0]);
  if (node.op == "Cast" && is_float(x.dtype) && y.dtype == DType::kInt64) {
    return "the HTP cannot cast floats to int64";
  }
  if (qweighted::is(node.op) && y.dtype == DType::kInt32) return "the HTP keeps no int32 sums";
  if ((node.op == "Gather" || node.op == "ScatterND") &&
      std::max(x.rank(), y.rank()) > kHtp.max_rank) {
    return fmt::format("it has more than {} axes", kHtp.max_rank);
  }
  if (node.op == "Resize") return refuse_resize(graph, node);
  const bool slides =
      node.op.starts_with("Conv") || node.op == "QConv" || node.op.ends_with("Pool");
  return slides ? refuse_window(graph, node) : std::nullopt;
}

}  // namespace edgewise::htp
