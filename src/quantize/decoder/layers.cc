#include "quantize/decoder/layers.h"

#include "legalize/decoder/decoder.h"
#include "passes/rewriter.h"
#include "plan/planner.h"

namespace edgewise::quant {

std::vector<BlockLayer> find_block_layers(const Graph& graph) {
  const std::vector<bool> depends = decoder::depends_on_tokens(graph);
  std::vector<BlockLayer> layers;
  std::optional<size_t> last_linear;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.op.is(Op::kLinear, Op::kEmbedding) || !depends[node.inputs[0]]) continue;
    const Tensor* weights = graph.constant(node.inputs[1]);
    if (weights == nullptr || weights->dtype() != DType::kFloat32 ||
        weights->shape()[2] % blocks::kSize != 0)
      continue;
    const size_t index =
        std::ranges::find(layers, node.inputs[1], &BlockLayer::weights) - layers.begin();
    if (index == layers.size()) layers.push_back({node.inputs[1], id});
    if (node.op == Op::kEmbedding) layers[index].is_embedding = true;
    if (node.op == Op::kLinear && weights->shape()[1] == graph.shape(graph.outputs[0].value)[1])
      last_linear = index;
  }
  if (last_linear) layers[*last_linear].is_head = true;
  return layers;
}

Graph with_block_weights(Graph graph, const Replacements& replacements) {
  std::map<ValueId, ValueId> made;
  const Rule replace = [&](Rewriter& r, const Node& node) -> std::optional<ValueId> {
    if (!node.op.is(Op::kLinear, Op::kEmbedding) || !replacements.contains(node.inputs[1]))
      return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    if (!made.contains(inputs[1])) {
      const auto& [bits, parts] = replacements.at(inputs[1]);
      const ValueId matrix =
          r.add(ops::DequantizeBlocks{bits},
                {r.constant(parts[0]), r.constant(parts[1]), r.constant(parts[2])});
      made[inputs[1]] = r.reshape(matrix, r.shape(inputs[1]));
    }
    inputs[1] = made[inputs[1]];
    return r.add(node.op, inputs);
  };
  return rewrite(std::move(graph), std::array{replace});
}

Segment::Segment(const Shared& shared, NodeId first, NodeId end, const Replacements& replacements)
    : shared_(shared), is_read_later_(shared.graph.values.size()) {
  const Graph& graph = shared.graph;
  is_read_later_[graph.outputs[0].value] = true;
  for (NodeId id = end; id < std::ssize(graph.nodes); ++id) {
    for (const ValueId input : graph.nodes[id].inputs) is_read_later_[input] = true;
  }
  Graph part = graph.without_nodes();
  part.inputs.clear();
  part.outputs.clear();
  for (NodeId id = first; id < end; ++id) {
    const Node& node = graph.nodes[id];
    for (const ValueId input : node.inputs) {
      if (graph.constant(input) == nullptr && graph.values[input].producer < first)
        add_new(inputs_, {input});
    }
    std::ranges::copy_if(node.outputs, std::back_inserter(outputs_),
                         [&](ValueId y) -> bool { return is_read_later_[y]; });
    part.adopt(node);
  }
  if (outputs_.empty()) return;
  for (const ValueId x : inputs_) part.inputs.push_back({std::to_string(x), x});
  for (const ValueId y : outputs_) part.outputs.push_back({std::to_string(y), y});
  const Backend& backend = shared.workers.backend;
  const Graph legal =
      decoder::with_block_kernels(with_block_weights(std::move(part), replacements));
  executor_ = std::make_unique<Executor>(
      std::make_shared<const Program>(with_packed_weights(make_plan(legal, backend))), backend,
      shared.workers.pool, std::span<const Device* const>(), shared.arena);
}

void Segment::run(Activations& values, int64_t sequences) {
  const Graph& graph = shared_.graph;
  for (const ValueId y : outputs_)
    values[y] = Tensor({graph.type(y).dtype, {sequences, graph.type(y).count()}});
  for (int64_t i = 0; i < sequences && executor_; ++i) {
    const auto address = [&](ValueId x) {
      if (x == graph.inputs[decoder::kCache].value) return shared_.cache.ref().data;
      return values.at(x).ref().address(i * graph.type(x).count());
    };
    std::vector<const void*> inputs(inputs_.size());
    std::vector<void*> outputs(outputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), address);
    std::ranges::transform(outputs_, outputs.begin(), address);
    executor_->run(inputs, outputs);
  }
  std::erase_if(values, [&](const auto& entry) { return !is_read_later_[entry.first]; });
}

Graph with_late_appends(const Graph& graph) {
  std::vector<NodeId> order;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].op == Op::kAppendCache) continue;
    for (const ValueId input : graph.nodes[id].inputs) {
      if (graph.producer(input, Op::kAppendCache) != nullptr)
        order.push_back(graph.values[input].producer);
    }
    order.push_back(id);
  }
  return without_dead_code(graph, order);
}

}  // namespace edgewise::quant
