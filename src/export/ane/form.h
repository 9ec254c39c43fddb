// The ways in which a node can be written in MIL. Each family of nodes has a file, forms_*.cc.
#pragma once

#include <functional>

#include "export/ane/export.h"
#include "export/ane/mil.h"
#include "graph/graph.h"
#include "ops/window.h"

namespace edgewise::ane {

/// How a MIL tensor holds a value: element i of the value is its element layout.at(i).
struct Frame {
  /// Row-major, with axes merged or added until Core ML accepts their number.
  static Frame of(const Shape& shape);
  /// The axes of `logical` in `order`, then reshaped to `shape`.
  static Frame ordered(const Shape& logical, const Dims& order, const Shape& shape) {
    return {shape, Layout::ordered(logical, order)};
  }
  static Frame ordered(const Shape& logical, const Dims& order) {
    return ordered(logical, order, permuted(logical, order));
  }

  bool operator==(const Frame&) const = default;

  Shape shape;
  Layout layout;
};

/// How a form takes one of its node's inputs.
struct Need {
  Frame frame;
  /// If so, an axis along which the input only repeats has one element.
  bool broadcasts = false;
};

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
  const Options& options;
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

/// The needs of a Linear or a convolution, whose channels are `axis` of `output`.
std::vector<Need> product_needs(const Site& site, const Frame& input, const Frame& weights,
                                const Frame& output, size_t axis);

/// Writes such a node: the operation `op`, its residual and its activation. `grow` is as for
/// Mil::pad, and widens the sums before their bias is added.
Var write_product(Mil& mil, const Node& node, std::string_view op, Vars inputs, Settings settings,
                  Shape output, const Ints& grow = {});

/// The settings of a conv or a conv_transpose.
Settings window_settings(const Window& window, int64_t groups);

template <typename T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace edgewise::ane
