#include "export/target.h"

#include <algorithm>

#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/op.h"

namespace edgewise {
namespace {

/// A product works on whole tiles of channels, so it pays for those that it lacks.
double padding_factor(const Accelerator& target, const Graph& graph, const Node& node) {
  if (!node.op.as<ops::Convolution>()) return 1;
  const Shape& weights = graph.shape(node.inputs[weighted::kWeights]);
  const auto waste = [&](int64_t channels) {
    return static_cast<double>(round_up(channels, target.channel_multiple)) /
           static_cast<double>(std::max<int64_t>(channels, 1));
  };
  const bool depthwise = weights[1] == 1 && weights[2] == 1;
  return depthwise ? waste(weights[0]) : waste(weights[1]) * waste(weights[2]);
}

}  // namespace

Affine affine_of(const Op& op) {
  return op == Op::kQuantize ? op.get<ops::Quantize>().affine : op.get<ops::Dequantize>().affine;
}

bool Accelerator::runs(OpKind primitive) const {
  return std::ranges::find(primitives, primitive) != primitives.end();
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
    if (constant == nullptr) {
      activations += stored_bytes(graph.type(x));
    } else if (!constant->layout().repeats()) {
      constants += stored_bytes(graph.type(x));
    }
  }
  for (const ValueId y : node.outputs) activations += stored_bytes(graph.type(y));
  const double moving =
      stream_seconds(activations) + static_cast<double>(constants) / costs.memory_bytes_per_second;

  const TensorTypes types = graph.types(node.inputs);
  const int64_t macs = node.op.macs(types);
  const double computing = macs == 0
                               ? 0
                               : static_cast<double>(macs) * padding_factor(*this, graph, node) /
                                     (is_float(types[0].dtype) ? costs.float_macs_per_second
                                                               : costs.byte_macs_per_second);
  return costs.node_seconds + std::max(moving, computing);
}

}  // namespace edgewise
