// The ways in which a node can be written in MIL. Each family of nodes has a file, forms_*.cc.
#pragma once

#include "export/ane/ane.h"
#include "export/ane/mil.h"
#include "export/form_chooser.h"
#include "legalize/decompose.h"

namespace edgewise::ane {

using Vars = std::span<const Var>;

struct Form {
  std::vector<Need> inputs;
  Frame output;
  std::function<Var(Mil&, Vars inputs)> write;
};
using Forms = std::vector<Form>;

/// A node, and what its neighbours might make or read.
struct Site {
  const Shape& input(size_t i) const { return graph.shape(node.inputs[i]); }
  const Shape& output() const { return graph.shape(node.outputs[0]); }

  const Graph& graph;
  const Node& node;
  const ExportOptions& options;
  /// The shapes of all their tensors.
  std::vector<Shape> shapes;
  /// Those that hold just the output, or just an input of the same shape, as frames of the output.
  std::vector<Frame> frames;
};

// Each is empty for a node of another family.
Forms attention_forms(const Site& site);
Forms elementwise_forms(const Site& site);
Forms movement_forms(const Site& site);
Forms row_forms(const Site& site);
Forms window_forms(const Site& site);

/// Row-major, with axes merged or added until Core ML accepts their number.
Frame plain_frame(const Shape& shape);

/// The form of a Linear or a convolution: the operation `type`, its residual and its activation.
/// The channels of `y` are on `axis`. `grow` is as for Mil::pad, and widens the sums before their
/// bias is added.
Form layer_form(const Node& node, std::string_view type, const Settings& settings, const Frame& x,
                const Frame& weights, const Frame& y, size_t axis, const Ints& grow = {});

/// The settings of a conv or a conv_transpose.
Settings window_settings(const Window& window, int64_t groups);

}  // namespace edgewise::ane
