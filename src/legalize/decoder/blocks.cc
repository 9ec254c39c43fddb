#include "ops/blocks.h"

#include "legalize/decoder/rules.h"
#include "ops/convolution.h"
#include "ops/index.h"

namespace edgewise::decoder {
namespace {

/// The DequantizeBlocks that `x` is all of, in its own order.
const Node* find_blocks(const Graph& graph, ValueId x) {
  const auto [root, view] = look_through_view(graph, x);
  const bool is_whole = view == Layout::identity(graph.type(root).count()) &&
                        graph.shape(x).back() == graph.shape(root).back();
  return is_whole ? graph.producer(root, Op::kDequantizeBlocks) : nullptr;
}

/// Whether two matrices of one size are equal constants, or equal block weights.
bool are_equal(const Graph& graph, ValueId a, ValueId b) {
  if (const Tensor* x = graph.constant(a), *y = graph.constant(b); x != nullptr && y != nullptr) {
    return *x == y->view(x->shape(), Layout::identity(x->count()));
  }
  const Node *x = find_blocks(graph, a), *y = find_blocks(graph, b);
  return x != nullptr && y != nullptr && x->op == y->op &&
         std::ranges::equal(x->inputs, y->inputs, std::bind_front(are_equal, std::cref(graph)));
}

/// Some columns of what a BlockLinear gives, perhaps after an activation.
struct Columns {
  const Node* linear;
  Size first, count;
  Activation activation;
};

/// The inputs of a BlockLinear that gives all of `parts`, side by side.
std::vector<ValueId> joined_inputs(Rewriter& r, std::span<const Columns> parts) {
  std::vector<ValueId> inputs = {parts[0].linear->inputs[0]};
  for (size_t i = blocks::kCodes; i <= blocks::kBias; ++i) {
    std::vector<ValueId> rows;
    for (const Columns& part : parts)
      rows.push_back(r.slice(part.linear->inputs[i], 0, part.first, part.count));
    inputs.push_back(r.concat(rows, 0));
  }
  return inputs;
}

/// Null unless it is one whose rows can be moved to another.
const ops::BlockLinear* as_plain_linear(const Node& node) {
  const auto* op = node.op.as<ops::BlockLinear>();
  return op != nullptr && !op->gated && node.inputs.size() == blocks::kResidual ? op : nullptr;
}

std::optional<Columns> find_columns(const Rewriter& r, ValueId x) {
  const std::optional<Viewed> viewed = r.privately_viewed(x);
  const Node* node = viewed ? r.graph().producer(viewed->root) : nullptr;
  if (node == nullptr) return std::nullopt;
  if (node->op.is(Op::kSilu, Op::kGelu, Op::kGeluTanh, Op::kSigmoid) && viewed->root == x) {
    std::optional<Columns> columns = find_columns(r, node->inputs[0]);
    if (!columns || columns->activation) return std::nullopt;
    columns->activation = node->op.get<Activation>();
    return columns;
  }
  const Size count = r.shape(x).back(), first = viewed->view.offset();
  if (as_plain_linear(*node) == nullptr || count.is_open() || first.is_open()) return std::nullopt;
  const Shape& whole = r.shape(viewed->root);
  if (first + count > whole[1] || viewed->view != Layout::slice(whole, 1, first, count))
    return std::nullopt;
  return Columns{node, first, count, node->op.activation()};
}

}  // namespace

Rule tie_embeddings(const Graph& graph) {
  std::vector<ValueId> weights;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kLinear) weights.push_back(node.inputs[weighted::kWeights]);
  }
  return [weights, depends = depends_on_tokens(graph)](Rewriter& r, const Node& node) -> Result {
    if (node.op != Op::kGather || node.op.get<ops::Gather>().axis != 0 ||
        !depends[node.outputs[0]]) {
      return std::nullopt;
    }
    const ValueId table = node.inputs[0], indices = node.inputs[1];
    const Shape& shape = r.shape(table);
    const Node* packed = shape.size() == 2 ? find_blocks(r.graph(), table) : nullptr;
    if (shape.size() != 2 || r.dtype(table) != DType::kFloat32 || is_open(shape) ||
        (r.known(table) == nullptr && packed == nullptr)) {
      return std::nullopt;
    }
    const Shape filters = {1, shape[0], shape[1]};
    const auto tied = std::ranges::find_if(weights, [&](ValueId each) {
      return r.shape(each) == filters && are_equal(r.graph(), each, table);
    });
    // A layer's view of block weights may come later in the graph, but their constants need not.
    ValueId matrix = tied != weights.end() ? *tied : table;
    if (packed != nullptr) matrix = r.add(packed->op, find_blocks(r.graph(), matrix)->inputs);
    const ValueId list = r.cast(r.reshape(indices, {r.type(indices).count()}), DType::kInt64);
    return r.reshape(r.add(ops::Embedding{}, {list, r.reshape(matrix, filters)}),
                     r.shape(node.outputs[0]));
  };
}

Result read_blocks(Rewriter& r, const Node& node) {
  const Node* packed =
      node.op.is(Op::kLinear, Op::kEmbedding) ? find_blocks(r.graph(), node.inputs[1]) : nullptr;
  if (packed == nullptr) return std::nullopt;
  const int64_t bits = packed->op.get<ops::DequantizeBlocks>().bits;
  std::vector<ValueId> inputs = node.inputs;
  inputs.insert(inputs.erase(inputs.begin() + 1), packed->inputs.begin(), packed->inputs.end());
  if (node.op == Op::kEmbedding) return r.add(ops::Embedding{bits}, inputs);
  return r.add(ops::BlockLinear{bits, node.op.activation()}, inputs);
}

Result fold_blocks(Rewriter& r, const Node& node) {
  if (node.op != Op::kDequantizeBlocks) return std::nullopt;
  std::vector<Tensor> parts;
  parts.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) parts.push_back(*r.known(input));
  return r.constant(node.op.evaluate(parts)[0]);
}

Result fuse_gate(Rewriter& r, const Node& node) {
  constexpr int64_t kPanel = 16;
  if (node.op != Op::kMul || node.op.activation()) return std::nullopt;
  std::optional<Columns> gate = find_columns(r, node.inputs[0]),
                         up = find_columns(r, node.inputs[1]);
  if (!gate || !up) return std::nullopt;
  if (up->activation) std::swap(gate, up);
  const int64_t bits = as_plain_linear(*gate->linear)->bits;
  if (up->activation || gate->linear->inputs[0] != up->linear->inputs[0] ||
      bits != as_plain_linear(*up->linear)->bits || gate->count % kPanel != 0) {
    return std::nullopt;
  }
  const ValueId y = r.add(ops::BlockLinear{bits, gate->activation, true},
                          joined_inputs(r, std::array{*gate, *up}));
  return r.reshape(y, r.shape(node.outputs[0]));
}

Rule merge_block_linears(const Graph& graph) {
  struct Group {
    std::vector<NodeId> nodes;
    std::optional<ValueId> merged;
    Size columns_taken;
  };
  std::map<std::pair<ValueId, int64_t>, std::shared_ptr<Group>> by_input;
  std::map<ValueId, std::shared_ptr<Group>> by_output;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const ops::BlockLinear* op = as_plain_linear(node);
    if (op == nullptr || op->activation) continue;
    std::shared_ptr<Group>& group = by_input[{node.inputs[0], op->bits}];
    if (group == nullptr) group = std::make_shared<Group>();
    group->nodes.push_back(id);
    by_output[node.outputs[0]] = group;
  }
  return [by_output](Rewriter& r, const Node& node) -> Result {
    const auto found = by_output.find(node.outputs[0]);
    if (found == by_output.end() || found->second->nodes.size() < 2) return std::nullopt;
    Group& group = *found->second;
    if (!group.merged) {
      std::vector<Columns> parts;
      std::vector<std::string> sources;
      for (const NodeId id : group.nodes) {
        const Node& each = r.graph().nodes[id];
        parts.push_back({&each, 0, r.shape(each.outputs[0])[1]});
        sources.insert(sources.end(), each.sources.begin(), each.sources.end());
      }
      const std::vector<ValueId> inputs = joined_inputs(r, parts);
      r.set_sources(std::move(sources));
      group.merged = r.add(node.op, inputs);
    }
    const Size count = r.shape(node.outputs[0])[1];
    return r.slice(*group.merged, 1,
                   std::exchange(group.columns_taken, group.columns_taken + count), count);
  };
}

}  // namespace edgewise::decoder
