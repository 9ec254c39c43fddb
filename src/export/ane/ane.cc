#include "export/ane/ane.h"

#include <algorithm>
#include <utility>

#include "formats/coreml/program.h"
#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/pool.h"
#include "ops/quantized.h"

namespace edgewise::ane {
namespace {

// clang-format off
constexpr std::string_view kPrimitives[] = {
    "Attention", "Conv", "ConvTranspose", "Linear", "MatMul", "AveragePool", "MaxPool", "Resize",
    "ArgMax", "ArgMin", "LayerNorm", "LogSoftmax", "Softmax",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
    "Concat", "Copy", "Gather", "Pad", "View", "Cast", "Quantize", "Dequantize", "Where",
    "Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "PRelu", "Equal", "Less", "LessOrEqual",
    "Abs", "Acos", "Asin", "Atan", "Atanh", "Ceil", "Clip", "Cos", "Cosh", "Elu", "Erf", "Exp",
    "Floor", "Gelu", "GeluTanh", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish",
    "Reciprocal", "Round", "Sigmoid", "Sign", "Silu", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt",
    "Tan", "Tanh"};

/// What gives the right result on integers of any width, although Core ML holds them in other types.
constexpr std::string_view kOnAnyIntegers[] = {
    "ArgMax", "ArgMin", "Cast", "Clip", "Concat", "Copy", "Dequantize", "Equal", "Gather", "Less",
    "LessOrEqual", "Max", "Min", "ReduceMax", "ReduceMin", "Sign", "View", "Where"};
constexpr std::string_view kOnWideIntegers[] = {
    "Abs", "Add", "Div", "MatMul", "Mod", "Mul", "Pow", "ReduceProd", "ReduceSum", "Sub"};
// clang-format on

bool lists(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_beyond_int32(const Tensor* constant) {
  return constant != nullptr && !is_float(constant->dtype()) &&
         !std::ranges::all_of(constant->ints(),
                              [](int64_t x) { return std::in_range<int32_t>(x); });
}

bool suits_types(const Graph& graph, const Node& node) {
  const DType from = graph.type(node.inputs[0]).dtype, to = graph.type(node.outputs[0]).dtype;
  if (node.op == "Quantize") return size_of(to) == 1;
  if (node.op == "Dequantize") return size_of(from) == 1;
  // Nothing would wrap around.
  if (node.op == "Cast") {
    return is_float(to) || size_of(to) >= 4 || to == DType::kBool || from == DType::kBool;
  }
  return is_float(from) || lists(kOnAnyIntegers, node.op) ||
         (size_of(from) == 1 ? node.op == "MaxPool"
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
  if (is_integer_op(node.op)) return "it was compiled to integer kernels; give the .onnx model";
  for (const std::string_view op :
       {std::string_view(node.op), Activation::fused_in(node.attributes).op}) {
    if (!op.empty() && !target().runs(op)) return fmt::format("the export has no form for {}", op);
  }
  const auto is_empty = [&](ValueId x) { return graph.type(x).count() == 0; };
  if (std::ranges::any_of(node.inputs, is_empty)) return "Core ML has no empty tensors";
  if (!suits_types(graph, node)) {
    return fmt::format("Core ML has no {} from {} to {}", node.op,
                       name_of(graph.type(node.inputs[0]).dtype),
                       name_of(graph.type(node.outputs[0]).dtype));
  }
  if (lists(kOnWideIntegers, node.op) && std::ranges::any_of(node.inputs, [&](ValueId x) {
        return is_beyond_int32(graph.constant(x));
      })) {
    return "Core ML computes with 32-bit integers, and a constant is beyond them";
  }
  const bool pools = node.op == "MaxPool" || node.op == "AveragePool";
  if ((pools || node.op.starts_with("Conv")) &&
      graph.type(node.inputs[0]).rank() > target().max_rank) {
    return "Core ML has no windows of more than three dimensions";
  }
  const auto dilates = [](const Slide& slide) { return slide.reach() != slide.size; };
  if (pools && std::ranges::any_of(Pool(node.attributes).window, dilates)) {
    return "Core ML has no dilated pooling";
  }
  if (node.op.starts_with("Arg") && node.attributes.integer("last", 0) != 0) {
    return "Core ML has no select_last_index";
  }
  if (node.op.starts_with("Conv") && graph.constant(node.inputs[weighted::kWeights]) == nullptr) {
    const Window window =
        weighted::window(node.attributes, graph.shape(node.inputs[weighted::kWeights]));
    if (node.op == "ConvTranspose" ||
        std::ranges::any_of(window, [](const Slide& slide) { return slide.dilation > 1; })) {
      return "a transposed or dilated convolution needs constant weights";
    }
  }
  return std::nullopt;
}

}  // namespace edgewise::ane
