#include "base/moves.h"

#include <bit>
#include <numeric>
#include <utility>

namespace edgewise {
namespace {

/// A view as a slice of each axis of `source`, and an order for those axes.
struct Cut {
  Shape source;
  Dims starts;
  Dims sizes;
  Dims steps;
  Dims order;
};

/// Empty unless each mode that moves runs along its own axis of `source`.
std::optional<Cut> find_cut(const Shape& source, const Modes& modes, int64_t offset) {
  const size_t rank = source.size();
  const Dims places = row_major_strides(source);
  Cut cut{source, {}, Dims(rank, 1), Dims(rank, 1), {}};
  for (size_t axis = 0; axis < rank; ++axis) {
    cut.starts.push_back(offset / places[axis] % source[axis]);
  }

  constexpr int64_t kAnyAxis = -1;
  std::vector<int64_t> axes;
  for (const Mode& mode : modes) {
    if (mode.extent == 1 || mode.stride == 0) {
      axes.push_back(kAnyAxis);
      continue;
    }
    size_t axis = 0;
    while (axis < rank && (source[axis] == 1 || places[axis] > std::abs(mode.stride))) ++axis;
    if (axis == rank || cut.sizes[axis] != 1 || mode.stride % places[axis] != 0)
      return std::nullopt;
    cut.sizes[axis] = mode.extent;
    cut.steps[axis] = mode.stride / places[axis];
    const int64_t last = cut.starts[axis] + (mode.extent - 1) * cut.steps[axis];
    if (last < 0 || last >= source[axis]) return std::nullopt;
    axes.push_back(static_cast<int64_t>(axis));
  }

  // Axes of one element fill the gaps, so that a plain Transpose needs no Reshape.
  Dims spare;
  for (const int64_t axis : all_axes(rank)) {
    if (cut.sizes[axis] == 1) spare.insert(0, axis);
  }
  for (const int64_t axis : axes) {
    if (axis != kAnyAxis) {
      cut.order.push_back(axis);
    } else if (!spare.empty()) {
      cut.order.push_back(spare.back());
      spare.pop_back();
    }
  }
  cut.order.append(spare);
  return cut;
}

/// The same, for `count` elements in a shape that has an axis for each mode.
std::optional<Cut> find_reshaped_cut(int64_t count, const Modes& modes, int64_t offset) {
  std::vector<int64_t> strides;
  for (const Mode& mode : modes) {
    if (mode.extent > 1 && mode.stride != 0) strides.push_back(std::abs(mode.stride));
  }
  if (strides.size() >= kMaxRank) return std::nullopt;
  std::ranges::sort(strides, std::greater<>());
  Shape source;
  for (const int64_t stride : strides) {
    const int64_t place = std::gcd(count, stride);
    source.push_back(std::exchange(count, place) / place);
  }
  if (count > 1) source.push_back(count);
  return find_cut(source, modes, offset);
}

/// A transpose.
struct Reordering {
  /// The same with the fewest axes: none of one element, and neighbours that stay so are one.
  Reordering merged() const {
    Dims strides;
    const Layout view = Layout::transpose(shape, order);
    for (const Mode& mode : view.modes()) strides.push_back(mode.stride);
    Dims places = all_axes(strides.size());
    std::ranges::sort(places, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
    Reordering result{{}, inverse_permutation(places)};
    for (const int64_t place : places) result.shape.push_back(view.modes()[place].extent);
    return result;
  }

  /// What is left to do after `first`, which is another order of the same axes.
  Reordering after(const Dims& first) const {
    return {permuted(shape, first), permuted(inverse_permutation(first), order)};
  }

  Shape shape;
  Dims order;
};

/// Of the orders that shuffle at most `max_rank` blocks of neighbouring axes, the one that leaves
/// the least to do. Four blocks can always bring two axes together.
Dims best_first_step(const Reordering& goal, size_t max_rank) {
  const size_t rank = goal.shape.size();
  Dims best;
  std::pair<size_t, bool> least = {rank, false};
  for (unsigned cuts = 0; cuts < 1U << (rank - 1); ++cuts) {
    if (static_cast<size_t>(std::popcount(cuts)) != max_rank - 1) continue;
    Dims starts = {0};
    for (const int64_t axis : all_axes(rank)) {
      if (axis + 1 == std::ssize(goal.shape) || (cuts >> axis & 1U) != 0)
        starts.push_back(axis + 1);
    }
    for (Dims blocks = all_axes(max_rank); std::ranges::next_permutation(blocks).found;) {
      Dims order;
      for (const int64_t block : blocks) {
        for (int64_t axis = starts[block]; axis < starts[block + 1]; ++axis) order.push_back(axis);
      }
      // Moving the innermost axis costs most.
      const std::pair left = {std::max(goal.after(order).merged().shape.size(), max_rank),
                              order.back() + 1 != std::ssize(order)};
      if (left < least) {
        least = left;
        best = order;
      }
    }
  }
  return best;
}

/// A tensor, and the moves that have made it.
struct Chain {
  void add(const Move& move) {
    moves.push_back(move);
    shape = move.shape;
  }

  void reshape(const Shape& to) {
    if (to != shape) add({Move::Kind::kReshape, to});
  }

  /// `sizes` as [before, axis, after].
  static Shape around(const Shape& sizes, size_t axis) {
    return {element_count(sizes.before(axis)), sizes[axis], element_count(sizes.from(axis + 1))};
  }

  void slice(const Cut& cut) {
    const auto keeps = [&](int64_t axis) {
      return cut.sizes[axis] == cut.source[axis] && cut.steps[axis] == 1;
    };
    const Dims axes = all_axes(cut.source.size());
    if (std::ranges::all_of(axes, keeps)) return;
    if (axes.size() <= max_rank) {
      reshape(cut.source);
      return add({Move::Kind::kSlice, cut.sizes, {}, cut.starts, cut.steps});
    }
    Shape sizes = cut.source;
    for (const int64_t axis : axes) {
      if (keeps(axis)) continue;
      reshape(around(sizes, axis));
      sizes[axis] = cut.sizes[axis];
      add({Move::Kind::kSlice,
           around(sizes, axis),
           {},
           {0, cut.starts[axis], 0},
           {1, cut.steps[axis], 1}});
    }
  }

  void transpose(Reordering goal) {
    if (Layout::transpose(goal.shape, goal.order).is_identity()) return;
    if (goal.shape.size() > max_rank) goal = goal.merged();
    while (goal.shape.size() > max_rank) {
      const Dims first = best_first_step(goal, max_rank);
      transpose({goal.shape, first});
      goal = goal.after(first).merged();
    }
    reshape(goal.shape);
    add({Move::Kind::kTranspose, permuted(goal.shape, goal.order), goal.order});
  }

  void expand(const Modes& modes) {
    Shape narrow, wide;
    for (const Mode& mode : modes) {
      narrow.push_back(mode.stride == 0 ? Size(1) : mode.extent);
      wide.push_back(mode.extent);
    }
    if (narrow == wide) return;
    if (wide.size() <= max_rank) {
      reshape(narrow);
      return add({Move::Kind::kExpand, wide});
    }
    for (size_t axis = 0; axis < wide.size(); ++axis) {
      if (narrow[axis] == wide[axis]) continue;
      reshape(around(narrow, axis));
      narrow[axis] = wide[axis];
      add({Move::Kind::kExpand, around(narrow, axis)});
    }
  }

  /// False if the modes are no cut of this tensor, however it is reshaped.
  bool follow(const Modes& modes, int64_t offset) {
    if (modes.size() > kMaxRank) return false;
    std::optional<Cut> cut = find_cut(shape, modes, offset);
    if (!cut) cut = find_reshaped_cut(element_count(shape), modes, offset);
    if (!cut) return false;
    slice(*cut);
    transpose({cut->sizes, cut->order});
    expand(modes);
    return true;
  }

  size_t max_rank;
  Shape shape;
  std::vector<Move> moves;
};

}  // namespace

std::optional<std::vector<Move>> view_as_moves(const Shape& from, const Layout& view,
                                               const Shape& to, size_t max_rank) {
  Chain chain{max_rank, from};
  // A mode for each axis of the result reads best. Merged modes can say more.
  const std::optional<Dims> strides = view.strides(to);
  Modes per_axis;
  for (size_t i = 0; strides && i < to.size(); ++i) per_axis.push_back({to[i], (*strides)[i]});
  if (!(strides && chain.follow(per_axis, view.offset())) &&
      !chain.follow(view.modes(), view.offset())) {
    return std::nullopt;
  }
  chain.reshape(to);
  return std::move(chain.moves);
}

}  // namespace edgewise
