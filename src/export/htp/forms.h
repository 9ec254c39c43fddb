#pragma once

#include <map>

#include "export/htp/htp.h"
#include "export/onnx/export.h"

namespace edgewise::htp {

/// The forms that a node may take. They start from its plain one, and follow its neighbours'
/// frames.
class FormFinder {
 public:
  FormFinder(const Graph& graph, const Accelerator& htp, LinearForm linear)
      : graph_(graph), htp_(htp), linear_(linear) {}

  /// At least one.
  std::vector<onnx::Form> own_forms(const Node& node) const;
  /// Those in which `x`, an operand or the result, is stored as in `frame`, reshaped at most.
  std::vector<onnx::Form> forms_near(const Node& node, ValueId x, const onnx::Frame& frame) const;

 private:
  std::optional<onnx::Form> form_with(const Node& node, ValueId x, const onnx::Frame& frame) const;
  std::optional<onnx::Form> rowwise(const Node& node, ValueId x, const onnx::Frame& frame) const;
  std::optional<onnx::Form> matmul(const Node& node, ValueId x, const onnx::Frame& frame) const;
  onnx::Form ordered(const Node& node, const Dims& order, bool is_image) const;
  bool allows(const Node& node, const onnx::Frame& frame, const Dims& axes) const;

  const Graph& graph_;
  const Accelerator& htp_;
  LinearForm linear_;
};

/// The frame that `part` would have once it is sliced out of its tensor. Empty if it is a
/// broadcast.
std::optional<onnx::Frame> sliced_out(const onnx::Frame& part);

struct ChosenForms {
  /// By a node's first output.
  std::map<ValueId, onnx::Form> forms;
  /// Estimates, for the whole graph.
  double seconds = 0;
  int transposes = 0;
};

/// Chooses the forms of a lowered graph all at once, so that its nodes and the moves between them
/// take the least time.
ChosenForms choose_forms(const Graph& graph, const Accelerator& htp, LinearForm linear);

}  // namespace edgewise::htp
