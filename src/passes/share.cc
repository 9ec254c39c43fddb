
#include "passes/rules.h"

namespace edgewise::rules {

Rule share_repeats() {
  // The attributes are in the key because thousands of slices may read one tensor.
  using Key = std::pair<std::vector<ValueId>, std::string>;
  return [seen = std::map<Key, std::vector<const Node*>>()](Rewriter&,
                                                            const Node& node) mutable -> Result {
    std::vector<const Node*>& candidates = seen[{node.inputs, to_string(node.op.attributes())}];
    for (const Node* earlier : candidates) {
      if (earlier->op == node.op) return earlier->outputs[0];
    }
    candidates.push_back(&node);
    return std::nullopt;
  };
}

Graph share_repeated_nodes(Graph graph) {
  using Parts = std::pair<size_t, std::vector<ValueId>>;
  std::map<Parts, ValueId> joined;
  const Rule extend_concat = [&](Rewriter& r, const Node& node) -> Result {
    if (node.op != Op::kConcat) return std::nullopt;
    const size_t axis = node.op.get<ops::Concat>().axis;
    const auto prefix = joined.find({axis, {node.inputs.begin(), node.inputs.end() - 1}});
    Result result;
    if (prefix != joined.end()) result = r.concat({prefix->second, node.inputs.back()}, axis);
    joined.emplace(Parts(axis, node.inputs), result.value_or(node.outputs[0]));
    return result;
  };
  return rewrite(rewrite(std::move(graph), std::array{share_repeats()}), std::array{extend_concat});
}

}  // namespace edgewise::rules
