#include "export/target.h"

#include <fmt/ranges.h>

#include "ops/pool.h"

namespace edgewise {
namespace {

/// A layer works on whole tiles of channels, so it pays for those that it lacks.
double padding_factor(const Accelerator& target, const Graph& graph, const Node& node) {
  if (node.op.as<ops::Convolution>() == nullptr) return 1;
  const Shape& weights = graph.shape(node.inputs[weighted::kWeights]);
  const auto waste = [&](int64_t channels) {
    return static_cast<double>(round_up(channels, target.channel_multiple)) /
           static_cast<double>(std::max<int64_t>(channels, 1));
  };
  const bool depthwise = weights[1] == 1 && weights[2] == 1;
  return depthwise ? waste(weights[0]) : waste(weights[1]) * waste(weights[2]);
}

}  // namespace

Refusal Accelerator::refusal(const Graph& graph, const Node& node) const {
  for (const OpKind kind : {node.op.kind(), node.op.activation().kind}) {
    if (kind == Op::kNone || std::ranges::count(primitives, kind) > 0) continue;
    if (node.op.has(kQuantized)) return "it was compiled to integer kernels; give the .onnx model";
    return fmt::format("Edgewise has no form of {} for {}", name_of(kind), name);
  }
  return limits(graph, node);
}

void Accelerator::require_supported(const Graph& graph) const {
  std::vector<std::string> refused;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      if (graph.type(port.value).rank() <= max_rank) continue;
      refused.push_back(fmt::format("'{}' has more than {} axes", port.name, max_rank));
    }
  }
  for (const Node& node : graph.nodes) {
    if (const Refusal reason = refusal(graph, node)) {
      refused.push_back(fmt::format("node '{}' ({}): {}", node.name(), node.op.name(), *reason));
    }
  }
  require<UnsupportedError>(
      refused.empty(),
      "it cannot run wholly on {}. Change these parts, or cut them off the model:\n  {}", name,
      some_of(refused, "\n  "));
}

int64_t Accelerator::stored_bytes(const TensorType& type) {
  const auto size = static_cast<int64_t>(size_of(type.dtype));
  return type.count() * (is_float(type.dtype) ? 2 : std::min<int64_t>(size, 4));
}

double Accelerator::stream_seconds(int64_t bytes) const {
  return static_cast<double>(bytes) /
         (bytes <= on_chip_bytes ? costs.chip_bytes_per_second : costs.memory_bytes_per_second);
}

double Accelerator::transpose_seconds(int64_t bytes) const {
  return costs.node_seconds + costs.transpose_factor * stream_seconds(2 * bytes);
}

double Accelerator::seconds(const Graph& graph, const Node& node) const {
  if (node.op == Op::kView) {
    const bool reshapes = view_of(node.op).is_identity();
    return reshapes ? 0 : transpose_seconds(stored_bytes(graph.type(node.outputs[0])));
  }
  int64_t activations = 0, constants = 0;
  for (const ValueId x : node.inputs) {
    const Tensor* constant = graph.constant(x);
    if (constant != nullptr && constant->layout().repeats()) continue;
    (constant != nullptr ? constants : activations) += stored_bytes(graph.type(x));
  }
  for (const ValueId y : node.outputs) activations += stored_bytes(graph.type(y));
  const double moving =
      stream_seconds(activations) + static_cast<double>(constants) / costs.memory_bytes_per_second;

  const TensorTypes types = graph.types(node.inputs);
  const bool is_int8 = !types.empty() && !is_float(types[0].dtype);
  const double computing = static_cast<double>(node.op.macs(types)) *
                           padding_factor(*this, graph, node) /
                           (is_int8 ? costs.int8_macs_per_second : costs.float16_macs_per_second);
  return costs.node_seconds + std::max(moving, computing);
}

Affine affine_of(const Op& op) {
  return op == Op::kQuantize ? op.get<ops::Quantize>().affine : op.get<ops::Dequantize>().affine;
}

bool is_quantized(const Graph& graph) {
  return std::ranges::count(graph.nodes, Op::kDequantize, &Node::op) > 0;
}

std::vector<ValueId> values_of(const Node& node) {
  std::vector<ValueId> values = node.inputs;
  values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  return values;
}

std::optional<Window> window_of(const Graph& graph, const Node& node) {
  if (const auto* pool = node.op.as<ops::Pool>()) return pool->window();
  if (!node.op.is(Op::kConv, Op::kConvTranspose, Op::kQConv)) return std::nullopt;
  return weighted::window(node.op, graph.shape(node.inputs[weighted::kWeights]));
}

std::vector<std::string> names_at(const Graph& graph, ValueId x) {
  for (const Node* node = graph.producer(x); node != nullptr; node = graph.producer(x)) {
    if (!node->sources.empty() || node->inputs.empty()) return node->sources;
    x = node->inputs[0];
  }
  const auto input = std::ranges::find(graph.inputs, x, &Port::value);
  return input == graph.inputs.end() ? std::vector<std::string>{} : std::vector{input->name};
}

std::string some_of(std::span<const std::string> items, std::string_view separator) {
  const size_t shown = std::min<size_t>(items.size(), 8), left = items.size() - shown;
  return fmt::format("{}{}", fmt::join(items.first(shown), separator),
                     left > 0 ? fmt::format("{}and {} more", separator, left) : "");
}

}  // namespace edgewise
