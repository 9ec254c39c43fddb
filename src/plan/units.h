#pragma once

#include "graph/graph.h"
#include "program/backend.h"

namespace edgewise {

/// An operand, as a view of a tensor that is stored.
struct Source {
  ValueId root = 0;
  Layout view;
  /// The model's nodes that the view stands for.
  std::vector<std::string> nodes;
};

/// Something that stores a tensor. Views are not units: they are part of how a unit reads.
struct Unit {
  enum class Kind : uint8_t {
    kInput,    ///< The caller stores it.
    kResult,   ///< The kernel before it stores it, as one of its later outputs.
    kKernel,   ///< One step computes it.
    kCollect,  ///< A Concat or a graph output. Each input has a place in it, and is copied there
               ///< unless its producer can write there. The places are the layouts of the inputs.
  };

  Kind kind;
  /// The value that it stores; none for a graph output.
  std::optional<ValueId> value;
  std::vector<Source> inputs;
  std::vector<Candidate> candidates;
};

/// A graph as the planner sees it. Units are in an order in which they can run.
struct Units {
  const Graph& graph;
  std::vector<Unit> list;
  /// For each value, the index of the unit that stores it, if one does.
  std::vector<std::optional<size_t>> producers;
  /// For each value, the units that read it, and as which input.
  std::vector<std::vector<std::pair<size_t, size_t>>> readers;

  /// Whether `source` holds each element of its root once.
  bool is_whole(const Source& source) const {
    return source.view.count() == graph.type(source.root).count() && source.view.is_permutation();
  }
  /// Whether `source` is a whole constant of fixed size, which a kernel may have packed as it
  /// likes.
  bool is_weights(const Source& source) const {
    return graph.constant(source.root) != nullptr && source.view.is_identity() &&
           is_whole(source) && !is_open(graph.shape(source.root));
  }
};

struct PlanOptions;

inline Operand row_major(const TensorType& type, Space space = Space::kArena,
                         int64_t location = 0) {
  return {type, Layout::identity(type.count()), std::nullopt, space, location};
}

/// The time of the fastest candidate for `node` on row-major inputs. Empty if there is none.
std::optional<double> least_time(const Graph& graph, const Node& node, const Backend& backend);

/// Finds the units of `graph` and asks `backend` for their candidates.
Units find_units(const Graph& graph, const Backend& backend, const PlanOptions& options);

/// Gives a Concat a layout, which must have one stride for each axis, and its parts their places.
void lay_out_concat(Step& step, const Layout& layout);

/// Row-major order, in which what `constant` broadcasts is stored only once.
Layout stored_once(const Tensor& constant);

/// The distinct layouts in which the candidates of `unit` store its tensor.
std::vector<Layout> stored_layouts(const Unit& unit);

/// Appends the items that `list` lacks.
template <typename T>
void add_new(std::vector<T>& list, const std::vector<T>& items) {
  for (const T& item : items) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
  }
}

/// See Request::zeros. It is a guess from the nodes before `node`, and decides only its speed.
double skippable_zeros(const Graph& graph, const Node& node);

}  // namespace edgewise
