#pragma once

#include "frontend/iteration.h"
#include "frontend/schedule.h"

namespace edgewise::onnx {

/// Lowers the nodes of a model one by one, and steps into functions, branches and loop bodies. It
/// can stop in front of any node, be copied, and go on in another graph.
class Walker {
 public:
  /// `model` must outlive the walker and its copies. It gets one value for each input.
  Walker(const Model& model, std::span<const ValueId> inputs);

  /// Goes on to the end, and gives the model's outputs. If it throws Undecided instead, it can be
  /// called again once that value is a constant.
  std::vector<Port> walk(Builder& b);

  /// Forgets the tensors that will not be read again, and visits the others.
  void for_each_value(const std::function<void(ValueId&)>& visit);

  /// Such as "node 'a' (Reshape)", for the node in front of which it stands.
  std::string place() const;

 private:
  /// A graph that is being walked.
  struct Scope {
    const Model* graph;
    const Schedule* schedule;
    int64_t opset;
    /// The call of the innermost function; null outside of all.
    std::shared_ptr<const Node> call;
    /// A function sees nothing of its caller's.
    bool is_function = false;
    /// Optional inputs that a caller left out have no value.
    std::map<std::string, std::optional<ValueId>, std::less<>> values;
    size_t position = 0;

    // Of the node at that position.
    std::optional<Iteration> iteration;
    /// Its outputs, while some have yet to be trimmed.
    std::optional<Outputs> results;
    std::vector<Trim> trims;

    bool is_done() const { return position == schedule->nodes.size(); }
    const Node& node() const { return *schedule->nodes[position]; }
  };

  std::optional<ValueId> find(Builder& b, const std::string& name);
  Outputs outputs_of_scope(Builder& b);
  void step(Builder& b);
  void start_node(Builder& b);
  void finish_node(Builder& b);
  void enter(const Model& graph, std::span<const std::optional<ValueId>> inputs,
             std::shared_ptr<const Node> call = nullptr);
  void leave(Builder& b);

  std::shared_ptr<const Schedules> schedules_;
  std::vector<Scope> scopes_;
};

}  // namespace edgewise::onnx
