// The plug-in makes one integer operator of a float one that has only DequantizeLinear in front and
// only QuantizeLinear behind, all of one width. Anything else runs in float16.
#include <cmath>

#include "export/htp/grids.h"
#include "export/htp/rewrites.h"
#include "ops/convolution.h"
#include "quantize/graph_copy.h"

namespace edgewise::htp {
namespace {

/// How a tensor is stored.
struct Stored {
  Affine affine;
  DType dtype = DType::kUint8;

  int bits() const { return 8 * static_cast<int>(size_of(dtype)); }
  /// The same range in 16 bits. It holds each 8-bit value exactly.
  Stored widened() const { return {{affine.scale / 256, affine.zero_point * 256}, DType::kUint16}; }
};

class Settler {
 public:
  Settler(const Graph& graph, std::span<const Quantization> grids)
      : graph_(graph),
        grids_(grids),
        copy_(graph),
        readers_(graph.count_readers()),
        last_reader_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId x : node.inputs) last_reader_[x] = &node;
    }
  }

  Graph run(int& float_layers) {
    for (const Node& node : graph_.nodes) {
      Node draft = copy_.draft(node);
      if (node.op == Op::kClip && settle_clip(node, draft)) continue;
      const std::optional<Stored> result = result_of(node.outputs[0]);
      if (!node.op.as<ops::Convolution>()) {
        if (result && has_stored_operands(node)) settle_constants(node, draft, *result);
        copy_.add(std::move(draft));
        continue;
      }
      const std::optional<Stored> input = operand(node.inputs[weighted::kInput]);
      if (!settle_layer(node, std::move(draft), input, result) && input) ++float_layers;
    }
    copy_.add_outputs();
    return without_dead_code(copy_.graph);
  }

 private:
  const Node* only_reader(ValueId x, OpKind op) const {
    const Node* reader = readers_[x] == 1 ? last_reader_[x] : nullptr;
    return reader != nullptr && reader->op == op ? reader : nullptr;
  }

  std::optional<Stored> operand(ValueId x) const {
    const Node* node = graph_.producer(x);
    if (node != nullptr && node->op == Op::kView) return operand(node->inputs[0]);
    if (node == nullptr || node->op != Op::kDequantize) return std::nullopt;
    return Stored{affine_of(node->op), graph_.type(node->inputs[0]).dtype};
  }

  /// If a Quantize is all that reads `y`, behind a Clip or not.
  std::optional<Stored> result_of(ValueId y) const {
    if (const Node* clip = only_reader(y, Op::kClip)) y = clip->outputs[0];
    const Node* node = only_reader(y, Op::kQuantize);
    if (node == nullptr) return std::nullopt;
    return Stored{affine_of(node->op), graph_.type(node->outputs[0]).dtype};
  }

  bool has_stored_operands(const Node& node) const {
    return std::ranges::all_of(
        node.inputs, [&](ValueId x) { return graph_.constant(x) != nullptr || operand(x); });
  }

  /// Rounding before a Clip and again after it is the same as rounding only after it. True if the
  /// Clip is gone, because its result saturates no later anyway.
  bool settle_clip(const Node& node, Node& draft) {
    const ValueId x = node.inputs[0];
    const Node* producer = graph_.producer(x);
    const std::optional<Stored> result = result_of(x);
    if (!result || producer == nullptr || operand(x) || !has_stored_operands(*producer))
      return false;
    const Activation f = node.op.get<Activation>();
    const auto level = [&](double bound) {
      return std::rint(bound / result->affine.scale) + result->affine.zero_point;
    };
    const bool is_unsigned = result->dtype == DType::kUint8 || result->dtype == DType::kUint16;
    if (is_unsigned && level(f.alpha) <= 0 && level(f.beta) >= std::exp2(result->bits()) - 1) {
      copy_[node.outputs[0]] = draft.inputs[0];
      return true;
    }
    draft.inputs[0] = round_trip(copy_.builder, draft.inputs[0], result->affine, result->dtype);
    return false;
  }

  ValueId on_grid(ValueId constant, const Quantization& grid) {
    const ValueId value = copy_.graph.add_constant(*graph_.constant(constant));
    copy_.graph.values[value].quantization = grid;
    return value;
  }

  const Tensor* floats(ValueId x) const {
    return graph_.type(x).dtype == DType::kFloat32 && graph_.type(x).count() > 0
               ? graph_.constant(x)
               : nullptr;
  }

  void settle_constants(const Node& node, Node& draft, const Stored& result) {
    constexpr std::array kOps = {Op::kAdd, Op::kConcat, Op::kDiv,   Op::kMatMul, Op::kMax,
                                 Op::kMin, Op::kMul,    Op::kPRelu, Op::kSub};
    if (std::ranges::count(kOps, node.op.kind()) == 0) return;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor* constant = floats(node.inputs[i]);
      if (constant == nullptr) continue;
      if (const auto grid = grid_of_operand(*constant, result.bits(), grids_)) {
        draft.inputs[i] = on_grid(node.inputs[i], *grid);
      }
    }
  }

  /// Adds the layer. True if it will run on integers.
  bool settle_layer(const Node& node, Node draft, std::optional<Stored> input,
                    const std::optional<Stored>& result) {
    using namespace weighted;
    const Tensor *weights = floats(node.inputs[kWeights]), *bias = floats(node.inputs[kBias]);
    std::optional<Quantization> grid, sums;
    if (weights != nullptr && bias != nullptr &&
        (node.op != Op::kConvTranspose || weights->shape()[0] == 1)) {
      grid = grid_of_weights(*weights, grids_);
    }
    const bool widens =
        input && result && input->dtype == DType::kUint8 && result->dtype == DType::kUint16;
    if (widens) input = input->widened();
    if (grid && input && result) sums = grid_of_bias(*bias, input->affine.scale, *grid);
    // Only an integer operator takes a scale for each channel.
    if (sums || (grid && grid->scales.size() == 1))
      draft.inputs[kWeights] = on_grid(node.inputs[kWeights], *grid);
    if (!sums) {
      copy_.add(std::move(draft));
      return false;
    }

    draft.inputs[kBias] = on_grid(node.inputs[kBias], *sums);
    if (widens)
      draft.inputs[kInput] =
          round_trip(copy_.builder, draft.inputs[kInput], input->affine, input->dtype);
    copy_.add(std::move(draft));
    if (input->dtype == DType::kUint16 && result->dtype == DType::kUint8) {
      ValueId& y = copy_[node.outputs[0]];
      y = round_trip(copy_.builder, y, result->widened().affine, DType::kUint16);
    }
    return true;
  }

  const Graph& graph_;
  std::span<const Quantization> grids_;
  quant::GraphCopy copy_;
  std::vector<int> readers_;
  std::vector<const Node*> last_reader_;
};

}  // namespace

Graph settle_quantization(const Graph& graph, std::span<const Quantization> grids,
                          int& float_layers) {
  return Settler(graph, grids).run(float_layers);
}

}  // namespace edgewise::htp
