#pragma once

#include "graph/builder.h"

namespace edgewise {

/// Copies the nodes of an open graph into another, with other sizes in place of its symbols. What
/// becomes constant is folded.
class GraphCopier {
 public:
  /// `symbols` are numbers, or sizes of `to`. Throws an UnsupportedError if they break a guard.
  GraphCopier(const Graph& from, Graph& to, std::span<const Size> symbols);

  Size size(Size open) const;
  Shape shape(const Shape& open) const;
  /// The copy of `x`, which must be a constant or have been copied or set.
  ValueId value(ValueId x);
  bool has(ValueId x) const { return copies_[x].has_value(); }
  void set(ValueId x, ValueId copy) { copies_[x] = copy; }
  void copy(const Node& node);

  Builder b;

 private:
  const Graph& from_;
  Sizes variables_;
  std::vector<std::optional<ValueId>> copies_;
};

/// `open` at these values of its symbols.
Graph at_sizes(const Graph& open, std::span<const int64_t> symbols);
/// A copy that has symbols of its own, so that it can be planned whatever became of the old ones.
Graph with_new_symbols(const Graph& open);

}  // namespace edgewise
