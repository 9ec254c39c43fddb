// The plug-in makes one integer operator of a float one that has only DequantizeLinear in front and
// only QuantizeLinear behind, all of one width. Anything else runs in float16.
#include "export/htp/rewrites.h"

namespace edgewise::htp {
namespace {

/// How a tensor is stored.
struct Stored {
  Affine affine;
  DType dtype = DType::kUint8;

  int bits() const { return 8 * static_cast<int>(size_of(dtype)); }
  /// The same range in 16 bits. It holds each 8-bit value exactly.
  Stored widened() const { return {{affine.scale / 256, affine.zero_point * 256}, DType::kUint16}; }
  ValueId round(Builder& b, ValueId x) const { return round_trip(b, x, affine, dtype); }
};

std::optional<Stored> stored_operand(const Graph& graph, ValueId x) {
  const Node* node = graph.producer(root_of(graph, x), Op::kDequantize);
  if (node == nullptr) return std::nullopt;
  return Stored{affine_of(node->op), graph.type(node->inputs[0]).dtype};
}

bool has_stored_operands(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId x) {
    return graph.constant(x) != nullptr || stored_operand(graph, x);
  });
}

/// For each value, how it is stored if a Quantize is all that reads it.
std::vector<std::optional<Stored>> stored_results(const Graph& graph) {
  const std::vector<int> readers = graph.count_readers();
  std::vector<std::optional<Stored>> results(readers.size());
  for (const Node& node : graph.nodes) {
    if (node.op != Op::kQuantize || readers[node.inputs[0]] != 1) continue;
    results[node.inputs[0]] = {affine_of(node.op), graph.type(node.outputs[0]).dtype};
  }
  return results;
}

/// Rounding before a Clip and again after it is the same as rounding only after it. The Clip goes
/// if its result saturates no later anyway.
Result settle_clip(Rewriter& r, const Node& node, const Stored& result) {
  const ValueId x = node.inputs[0];
  const Node* producer = r.readers(x) == 1 ? r.graph().producer(x) : nullptr;
  if (producer == nullptr || stored_operand(r.graph(), x) ||
      !has_stored_operands(r.graph(), *producer)) {
    return std::nullopt;
  }
  const auto& f = node.op.get<Activation>();
  const auto level = [&](double bound) {
    return std::rint(bound / result.affine.scale) + result.affine.zero_point;
  };
  const bool is_unsigned = result.dtype == DType::kUint8 || result.dtype == DType::kUint16;
  const bool saturates = level(f.alpha) <= 0 && level(f.beta) >= std::exp2(result.bits()) - 1;
  return is_unsigned && saturates ? x : r.add(f, {result.round(r, x)});
}

const Tensor* known_floats(const Rewriter& r, ValueId x) {
  return r.dtype(x) == DType::kFloat32 && r.type(x).count() > 0 ? r.known(x) : nullptr;
}

Result settle_constants(Rewriter& r, const Node& node, const Stored& result,
                        std::span<const Quantization> grids) {
  using enum OpKind;
  if (!node.op.is(kAdd, kConcat, kDiv, kMatMul, kMax, kMin, kMul, kPRelu, kSub) ||
      !has_stored_operands(r.graph(), node)) {
    return std::nullopt;
  }
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& x : inputs) {
    const Tensor* constant = known_floats(r, x);
    if (constant != nullptr)
      x = r.constant(*constant, grid_of_operand(*constant, result.bits(), grids));
  }
  return r.add(node.op, inputs);
}

ValueId settle_layer(Rewriter& r, const Node& node, const std::optional<Stored>& result,
                     std::span<const Quantization> grids, int& float_layers) {
  using namespace weighted;
  std::vector<ValueId> inputs = node.inputs;
  std::optional<Stored> input = stored_operand(r.graph(), inputs[kInput]);
  const Tensor *weights = known_floats(r, inputs[kWeights]), *bias = known_floats(r, inputs[kBias]);
  std::optional<Quantization> grid, sums;
  if (weights != nullptr && bias != nullptr &&
      (node.op != Op::kConvTranspose || weights->shape()[0] == 1)) {
    grid = grid_of_weights(*weights, grids);
  }
  const auto goes = [&](DType from, DType to) {
    return input && result && input->dtype == from && result->dtype == to;
  };
  const bool widens = goes(DType::kUint8, DType::kUint16);
  if (widens) input = input->widened();
  if (grid && input && result) sums = grid_of_bias(*bias, input->affine.scale, *grid);
  // Only an integer operator takes a scale for each channel.
  if (sums || (grid && grid->scales.size() == 1)) inputs[kWeights] = r.constant(*weights, grid);
  if (!sums) {
    if (input) ++float_layers;
    return r.add(node.op, inputs);
  }
  inputs[kBias] = r.constant(*bias, sums);
  if (widens) inputs[kInput] = input->round(r, inputs[kInput]);
  const ValueId y = r.add(node.op, inputs);
  return goes(DType::kUint16, DType::kUint8) ? result->widened().round(r, y) : y;
}

}  // namespace

Graph settle_quantization(Graph graph, std::span<const Quantization> grids, int& float_layers) {
  std::vector<std::optional<Stored>> results = stored_results(graph);
  const Rule clips = [&](Rewriter& r, const Node& node) {
    const std::optional<Stored>& result = results[node.outputs[0]];
    return node.op == Op::kClip && result ? settle_clip(r, node, *result) : std::nullopt;
  };
  graph = rewrite(std::move(graph), std::array{clips});

  results = stored_results(graph);
  const Rule others = [&](Rewriter& r, const Node& node) -> Result {
    const std::optional<Stored>& result = results[node.outputs[0]];
    if (node.op.as<ops::Convolution>()) return settle_layer(r, node, result, grids, float_layers);
    return result ? settle_constants(r, node, *result, grids) : std::nullopt;
  };
  return rewrite(std::move(graph), std::array{others});
}

}  // namespace edgewise::htp
