#include <map>

#include "passes/rules.h"

namespace edgewise::rules {

Rule share_repeats() {
  using ByInputs = std::map<std::vector<ValueId>, std::vector<const Node*>>;
  return [seen = ByInputs()](Rewriter&, const Node& node) mutable -> Result {
    if (!node.subgraphs.empty()) return std::nullopt;
    std::vector<const Node*>& candidates = seen[node.inputs];
    for (const Node* earlier : candidates) {
      if (earlier->op == node.op && earlier->attributes == node.attributes) {
        return earlier->outputs[0];
      }
    }
    candidates.push_back(&node);
    return std::nullopt;
  };
}

}  // namespace edgewise::rules
