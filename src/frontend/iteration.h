// Loop and Scan, which are unrolled.
#pragma once

#include "frontend/lowering.h"

namespace edgewise::onnx {

/// The state of one such node between two turns of its body.
class Iteration {
 public:
  static bool is_loop(const Node& node) {
    return node.domain.empty() && (node.op == "Loop" || node.op == "Scan");
  }

  /// May throw Undecided.
  explicit Iteration(const Site& s);

  const Model& body() const { return *body_; }
  /// Whether the body runs again. May throw Undecided.
  bool goes_on(const Builder& b) const;
  Outputs body_inputs(Builder& b) const;
  void take_body_outputs(std::span<const ValueId> outputs);
  /// The outputs of the node.
  Outputs finish(Builder& b) const;

  void for_each_value(const std::function<void(ValueId&)>& visit);

 private:
  /// A tensor that is taken apart, or put together, one slice in each turn.
  struct Sequence {
    int64_t axis = 0;
    bool is_reversed = false;
    /// The whole of an input, or the slices of an output.
    std::vector<ValueId> values;
  };

  void start_loop(const Site& s);
  void start_scan(const Site& s);
  ValueId stack(Builder& b, const Sequence& output, const Declaration& declared) const;

  const Model* body_;
  bool is_scan_;
  int64_t turn_ = 0;
  int64_t turns_ = INT64_MAX;
  /// A Scan has none.
  std::optional<ValueId> condition_;
  std::vector<ValueId> states_;
  std::vector<Sequence> inputs_;
  std::vector<Sequence> outputs_;
};

/// The branch or body that the attribute `name` holds. Throws if there is none.
const Model& graph_of(const Node& node, std::string_view name);

/// The one element of a condition. May throw Undecided.
bool is_true(const Builder& b, ValueId condition);

}  // namespace edgewise::onnx
