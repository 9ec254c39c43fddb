// A view as ONNX nodes: Reshape, Slice, Transpose, Reshape, Expand, Reshape, less the idle ones.
#include <numeric>

#include "formats/onnx/model_builder.h"

namespace edgewise::onnx {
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
  Ints strides;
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

/// A tensor, and the steps that change its shape.
struct Chain {
  void reshape(const Shape& to) {
    if (to != shape) name = m.add("Reshape", {name, m.list(to, "shape")});
    shape = to;
  }

  void slice(const Cut& cut) {
    Ints starts, ends, axes, steps;
    for (const int64_t axis : all_axes(cut.source.size())) {
      if (cut.sizes[axis] == cut.source[axis] && cut.steps[axis] == 1) continue;
      const int64_t end = cut.starts[axis] + cut.sizes[axis] * cut.steps[axis];
      starts.push_back(cut.starts[axis]);
      ends.push_back(end < 0 ? INT64_MIN : std::min(end, cut.source[axis]));
      axes.push_back(axis);
      steps.push_back(cut.steps[axis]);
    }
    if (axes.empty()) return;
    reshape(cut.source);
    name = m.add("Slice", {name, m.list(starts, "starts"), m.list(ends, "ends"),
                           m.list(axes, "axes"), m.list(steps, "steps")});
    shape = cut.sizes;
  }

  void transpose(const Cut& cut) {
    if (Layout::transpose(cut.sizes, cut.order).is_identity()) return;
    reshape(cut.sizes);
    name = m.add("Transpose", {name}, {{"perm", to_ints(cut.order)}});
    shape = permuted(cut.sizes, cut.order);
  }

  void expand(const Modes& modes) {
    Shape narrow, wide;
    for (const Mode& mode : modes) {
      narrow.push_back(mode.stride == 0 ? 1 : mode.extent);
      wide.push_back(mode.extent);
    }
    if (narrow == wide) return;
    reshape(narrow);
    name = m.add("Expand", {name, m.list(wide, "shape")});
    shape = wide;
  }

  void gather(const Layout& view, const Shape& to) {
    Ints indices(view.count());
    for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = view.at(i);
    reshape({element_count(shape)});
    name = m.add("Gather", {name, m.constant(Tensor::of_ints(to, indices), "indices")});
    shape = to;
  }

  /// False if the modes are no cut of this tensor, however it is reshaped.
  bool follow(const Modes& modes, int64_t offset) {
    if (modes.size() > kMaxRank) return false;
    std::optional<Cut> cut = find_cut(shape, modes, offset);
    if (!cut) cut = find_reshaped_cut(element_count(shape), modes, offset);
    if (!cut) return false;
    slice(*cut);
    transpose(*cut);
    expand(modes);
    return true;
  }

  ModelBuilder& m;
  Name name;
  Shape shape;
};

}  // namespace

Name add_view(ModelBuilder& m, const Name& x, const Shape& from, const Layout& view,
              const Shape& to) {
  Chain chain{m, x, from};
  // A mode for each axis of the result reads best. Merged modes can say more.
  const std::optional<Dims> strides = view.strides(to);
  Modes per_axis;
  for (size_t i = 0; strides && i < to.size(); ++i) per_axis.push_back({to[i], (*strides)[i]});
  if (!(strides && chain.follow(per_axis, view.offset())) &&
      !chain.follow(view.modes(), view.offset())) {
    chain.gather(view, to);
  }
  chain.reshape(to);
  return chain.name;
}

}  // namespace edgewise::onnx
