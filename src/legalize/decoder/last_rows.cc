#include "legalize/decoder/rules.h"

namespace edgewise::decoder {
namespace {

class RowCutter {
 public:
  explicit RowCutter(Graph& graph)
      : graph_(graph), b_(graph), sizes_(dimensions_of(graph)), is_whole_(graph.values.size()) {
    for (size_t i = graph.nodes.size(); i-- > 0;) {
      const Node& node = graph.nodes[i];
      if (node.op != Op::kAppendCache && !is_whole_[node.outputs[0]]) continue;
      for (const ValueId input : node.inputs) is_whole_[input] = true;
    }
  }

  /// The last rows of `x`, whose elements are taken as one row for each token.
  ValueId last_rows(ValueId x) {
    const auto known = cut_.find(x);
    return known != cut_.end() ? known->second : cut_[x] = cut(x);
  }

 private:
  ValueId cut(ValueId x) {
    const Size width = exact_quotient(b_.type(x).count(), sizes_.tokens).value();
    const Node* node = is_whole_[x] ? nullptr : graph_.producer(x);
    if (node != nullptr && node->op == Op::kView &&
        view_of(node->op) == Layout::identity(b_.type(node->inputs[0]).count())) {
      return last_rows(node->inputs[0]);
    }
    if (node == nullptr || !(node->op.has(kElementwise) ||
                             (node->op.has(kRowwise) && b_.shape(x)[0] == sizes_.tokens))) {
      return b_.slice(b_.reshape(x, {sizes_.tokens, width}), 0, sizes_.tokens - sizes_.rows,
                      sizes_.rows);
    }
    std::vector<ValueId> inputs = node->inputs;
    const Regions regions = graph_.regions(*node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node->op.has(kElementwise) || regions[i][0].axis == 0) inputs[i] = last_rows(inputs[i]);
    }
    b_.set_sources(node->sources);
    return b_.add(node->op, inputs);
  }

  const Graph& graph_;
  Builder b_;
  Dimensions<Size> sizes_;
  /// What the cache needs for every token.
  std::vector<bool> is_whole_;
  std::map<ValueId, ValueId> cut_;
};

}  // namespace

Graph with_last_rows(Graph graph) {
  ValueId& logits = graph.outputs[0].value;
  logits = RowCutter(graph).last_rows(logits);
  return without_dead_code(graph);
}

}  // namespace edgewise::decoder
