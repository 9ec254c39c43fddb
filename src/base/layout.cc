#include "base/layout.h"

#include <cstdlib>

namespace edgewise {
namespace {

using ModeOrder = InlineVector<size_t, kMaxModes>;

/// Indices of `modes`, from the smallest stride to the largest.
ModeOrder by_stride(const Modes& modes) {
  ModeOrder order;
  for (size_t i = 0; i < modes.size(); ++i) order.push_back(i);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::pair(std::abs(modes[a].stride), b) < std::pair(std::abs(modes[b].stride), a);
  });
  return order;
}

/// One digit of the index into a viewed tensor, and the values that a view makes it take.
struct Digit {
  Mode mode;
  int64_t place = 1;
  int64_t lowest = 0;
  int64_t highest = 0;
};
using Digits = InlineVector<Digit, kMaxModes>;

/// Spreads one mode of a view over the digits it moves, and prepends the pieces to `result`.
bool spread(Mode mode, Digits& digits, Modes& result) {
  while (mode.extent > 1) {
    if (result.full()) return false;
    if (mode.stride == 0) {
      result.insert(0, mode);
      return true;
    }
    Digit* digit = std::find_if(digits.begin(), digits.end(),
                                [&](const Digit& d) { return d.place <= std::abs(mode.stride); });
    if (digit == digits.end() || mode.stride % digit->place != 0) return false;
    const int64_t step = mode.stride / digit->place;
    const int64_t extent = std::min(mode.extent, ceil_div(digit->mode.extent, std::abs(step)));
    if (extent == 1 || mode.extent % extent != 0) return false;
    (step > 0 ? digit->highest : digit->lowest) += step * (extent - 1);
    result.insert(0, {extent, step * digit->mode.stride});
    mode = {mode.extent / extent, mode.stride * extent};
  }
  return true;
}

}  // namespace

Layout::Layout(std::span<const Mode> modes, int64_t offset) : offset_(offset) {
  for (const Mode& mode : modes) {
    if (mode.extent == 0) {
      modes_ = {Mode{0, 1}};
      offset_ = 0;
      return;
    }
    if (mode.extent == 1) continue;
    if (!modes_.empty() && modes_.back().stride == mode.extent * mode.stride) {
      modes_.back() = {modes_.back().extent * mode.extent, mode.stride};
    } else {
      modes_.push_back(mode);
    }
  }
}

Layout Layout::identity(int64_t count) { return Layout({Mode{count, 1}}); }

Layout Layout::strided(const Shape& shape, const Dims& strides, int64_t offset) {
  Modes modes;
  for (size_t i = 0; i < shape.size(); ++i) modes.push_back({shape[i], strides[i]});
  return Layout(modes, offset);
}

Layout Layout::ordered(const Shape& shape, const Dims& order) {
  return transpose(permuted(shape, order), inverse_permutation(order));
}

Layout Layout::channels_last(const Shape& shape) {
  return ordered(shape, channels_last_order(shape.size()));
}

Layout Layout::transpose(const Shape& from, const Dims& order) {
  return strided(permuted(from, order), permuted(row_major_strides(from), order));
}

Layout Layout::broadcast(const Shape& from, const Shape& to) {
  const Dims from_strides = row_major_strides(from);
  Dims strides(to.size() - from.size(), 0);
  for (size_t i = 0; i < from.size(); ++i) strides.push_back(from[i] == 1 ? 0 : from_strides[i]);
  return strided(to, strides);
}

Layout Layout::slice(const Shape& from, size_t axis, int64_t start, int64_t size, int64_t step) {
  Shape shape = from;
  Dims strides = row_major_strides(from);
  const int64_t offset = start * strides[axis];
  shape[axis] = size;
  if (size > 1) strides[axis] *= step;
  return strided(shape, strides, offset);
}

int64_t Layout::count() const {
  int64_t count = 1;
  for (const Mode& mode : modes_) count *= mode.extent;
  return count;
}

int64_t Layout::at(int64_t index) const {
  int64_t position = offset_;
  for (size_t i = modes_.size(); i-- > 1;) {
    position += index % modes_[i].extent * modes_[i].stride;
    index /= modes_[i].extent;
  }
  return modes_.empty() ? position : position + index * modes_[0].stride;
}

int64_t Layout::first_position() const {
  int64_t position = offset_;
  for (const Mode& mode : modes_) position += (mode.extent - 1) * std::min<int64_t>(mode.stride, 0);
  return position;
}

int64_t Layout::end_position() const {
  int64_t position = offset_;
  for (const Mode& mode : modes_) position += (mode.extent - 1) * std::max<int64_t>(mode.stride, 0);
  return position + 1;
}

bool Layout::repeats() const {
  return std::any_of(modes_.begin(), modes_.end(), [](const Mode& m) { return m.stride == 0; });
}

Layout Layout::compacted() const {
  Modes modes = modes_;
  int64_t stride = 1;
  for (const size_t i : by_stride(modes_)) {
    if (modes[i].stride == 0) continue;
    modes[i].stride = stride;
    stride *= modes[i].extent;
  }
  return Layout(modes);
}

Layout Layout::inverse() const {
  Modes modes;
  for (const size_t i : by_stride(modes_)) {
    modes.insert(0, {modes_[i].extent, Layout(modes_.from(i + 1)).count()});
  }
  return Layout(modes);
}

std::optional<Layout> Layout::through(const Layout& view) const {
  if (is_contiguous() || view.count() == 0) return view.shifted(offset_);

  // The view moves each digit of the index on its own, as long as no digit carries into the next.
  Digits digits(modes_.size(), {});
  int64_t place = 1;
  for (size_t i = modes_.size(); i-- > 0;) {
    const int64_t start = view.offset_ / place % modes_[i].extent;
    digits[i] = {modes_[i], place, start, start};
    place *= modes_[i].extent;
  }
  Modes result;
  for (size_t i = view.modes_.size(); i-- > 0;) {
    if (!spread(view.modes_[i], digits, result)) return std::nullopt;
  }
  for (const Digit& digit : digits) {
    if (digit.lowest < 0 || digit.highest >= digit.mode.extent) return std::nullopt;
  }
  return Layout(result, at(view.offset_));
}

std::optional<Layout::Rows> Layout::rows(int64_t length) const {
  if (length == 0) return std::nullopt;
  Modes outer = modes_;
  Modes inner;
  while (length > 1) {
    if (outer.empty()) return std::nullopt;
    Mode& last = outer.back();
    const int64_t taken = std::min(length, last.extent);
    if (taken == 0 || last.extent % taken != 0 || length % taken != 0) return std::nullopt;
    inner.insert(0, {taken, last.stride});
    last = {last.extent / taken, last.stride * taken};
    if (last.extent == 1) outer.pop_back();
    length /= taken;
  }
  return Rows{Layout(outer, offset_), Layout(inner)};
}

std::optional<Dims> Layout::strides(const Shape& shape) const {
  Dims strides(shape.size(), 1);
  Layout rest = *this;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const std::optional<Rows> split = rest.rows(shape[axis]);
    if (!split || split->within.modes_.size() > 1) return std::nullopt;
    if (shape[axis] > 1) strides[axis] = split->within.modes_[0].stride;
    rest = split->starts;
  }
  return strides;
}

std::string to_string(const Layout& layout) {
  std::string text;
  for (const Mode& mode : layout.modes()) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ", ", mode.extent, mode.stride);
  }
  return layout.offset() == 0 ? fmt::format("({})", text)
                              : fmt::format("({})+{}", text, layout.offset());
}

}  // namespace edgewise
