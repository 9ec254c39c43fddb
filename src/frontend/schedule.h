#pragma once

#include <unordered_map>

#include "formats/onnx/model.h"

namespace edgewise::onnx {

/// The order in which the nodes of one graph are imported.
struct Schedule {
  /// Those that the outputs need, each after its inputs, and otherwise in the file's order.
  std::vector<const Node*> nodes;
  /// For each tensor that is read, the position of its last reader. Outputs are read after all.
  std::unordered_map<std::string_view, size_t> last_reads;
  /// The tensors that it takes from the graphs around it.
  std::vector<std::string_view> captures;
};

/// The schedules of a model, and of each branch, loop body and function that it needs.
class Schedules {
 public:
  struct Needed {
    const Node* node;
    /// The model or the function that holds it, perhaps within a branch or a loop body.
    const Model* owner;
  };

  /// `model` must outlive this. Throws if a graph has a cycle.
  explicit Schedules(const Model& model);

  const Schedule& of(const Model& graph) const { return by_graph_.at(&graph); }
  /// The needed nodes of all graphs.
  const std::vector<Needed>& nodes() const { return nodes_; }
  /// The model's own definition of the node's operator. Null if there is none, or we have a
  /// lowering for it.
  const Model* function_for(const Node& node) const;

 private:
  const Schedule& add(const Model& graph);

  const Model& model_;
  std::unordered_map<const Model*, Schedule> by_graph_;
  std::vector<Needed> nodes_;
};

}  // namespace edgewise::onnx
