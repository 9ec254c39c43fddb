#include "base/layout.h"

#include <cmath>

#include "base/symbols.h"

namespace edgewise {
namespace {

using ModeOrder = InlineVector<size_t, kMaxModes>;

/// Indices of `modes`, from the smallest stride to the largest.
ModeOrder by_stride(const Modes& modes) {
  ModeOrder order;
  for (size_t i = 0; i < modes.size(); ++i) order.push_back(i);
  const auto length = [&](size_t i) { return std::abs(eventual_value(modes[i].stride)); };
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return std::pair(length(a), b) < std::pair(length(b), a); });
  return order;
}

/// One digit of the index into a viewed tensor, and the values that a view makes it take.
struct Digit {
  Mode mode;
  Size place = 1;
  Size lowest = 0;
  Size highest = 0;
};
using Digits = InlineVector<Digit, kMaxModes>;

/// How many steps of that length a digit has room for. Empty if no formula says it exactly.
std::optional<Size> room_in(const Digit& digit, Size step) {
  const Size extent = digit.mode.extent;
  return extent.is_open() || step.is_open() ? exact_quotient(extent, step) : ceil_div(extent, step);
}

/// Spreads one mode of a view over the digits it moves, and prepends the pieces to `result`.
bool spread(Mode mode, Digits& digits, Modes& result) {
  while (mode.extent != 1) {
    if (result.full()) return false;
    if (mode.stride == 0) {
      result.insert(0, mode);
      return true;
    }
    // The last digit's place is 1.
    Digit* digit = digits.begin();
    while (!exact_quotient(mode.stride, digit->place)) ++digit;
    const Size step = mode.stride / digit->place;
    const bool rises = step >= 0;
    // It fills the digit and goes on in the next, or else it must end in this one.
    const std::optional<Size> room = room_in(*digit, rises ? step : -step);
    if (room == 1) return false;
    const std::optional<Size> rest = room ? exact_quotient(mode.extent, *room) : std::nullopt;
    const Size extent = rest ? *room : mode.extent;
    (rises ? digit->highest : digit->lowest) += step * (extent - 1);
    result.insert(0, {extent, step * digit->mode.stride});
    mode = {rest.value_or(1), mode.stride * extent};
  }
  return true;
}

}  // namespace

Layout::Layout(std::span<const Mode> modes, Size offset) : offset_(offset) {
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

Layout Layout::identity(Size count) { return Layout({Mode{count, 1}}); }

Layout Layout::strided(const Shape& shape, const Shape& strides, Size offset) {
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
  const Shape from_strides = row_major_strides(from);
  Shape strides(to.size() - from.size(), 0);
  for (size_t i = 0; i < from.size(); ++i)
    strides.push_back(from[i] == 1 ? Size(0) : from_strides[i]);
  return strided(to, strides);
}

Layout Layout::slice(const Shape& from, size_t axis, Size start, Size size, int64_t step) {
  Shape shape = from;
  Shape strides = row_major_strides(from);
  const Size offset = start * strides[axis];
  shape[axis] = size;
  if (size != 0 && size != 1) strides[axis] *= step;
  return strided(shape, strides, offset);
}

Size Layout::count() const {
  Size count = 1;
  for (const Mode& mode : modes_) count *= mode.extent;
  return count;
}

int64_t Layout::at(int64_t index) const {
  int64_t position = offset_;
  for (size_t i = modes_.size(); i-- > 1;) {
    const int64_t extent = modes_[i].extent, stride = modes_[i].stride;
    position += index % extent * stride;
    index /= extent;
  }
  return modes_.empty() ? position : position + index * int64_t{modes_[0].stride};
}

Size Layout::first_position() const {
  Size position = offset_;
  for (const Mode& mode : modes_) position += (mode.extent - 1) * min(mode.stride, 0);
  return position;
}

Size Layout::end_position() const {
  Size position = offset_;
  for (const Mode& mode : modes_) position += (mode.extent - 1) * max(mode.stride, 0);
  return position + 1;
}

bool Layout::is_open() const {
  const auto is_open = [](const Mode& m) { return m.extent.is_open() || m.stride.is_open(); };
  return offset_.is_open() || std::ranges::any_of(modes_, is_open);
}

bool Layout::repeats() const {
  return std::any_of(modes_.begin(), modes_.end(), [](const Mode& m) { return m.stride == 0; });
}

Layout Layout::compacted() const {
  Modes modes = modes_;
  Size stride = 1;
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
  if (modes_.size() == 1 && modes_[0].stride == 0) return Layout({Mode{view.count(), 0}}, offset_);

  // The view moves each digit of the index on its own, as long as no digit carries into the next.
  Digits digits(modes_.size(), {});
  Size place = 1;
  for (size_t i = modes_.size(); i-- > 0;) {
    digits[i] = {modes_[i], place};
    place *= modes_[i].extent;
  }
  Size offset = offset_;
  for (Size rest = view.offset_; Digit & digit : digits) {
    const auto [start, remainder] = long_division(rest, digit.place);
    digit.lowest = digit.highest = start;
    offset += start * digit.mode.stride;
    rest = remainder;
  }
  Modes result;
  for (size_t i = view.modes_.size(); i-- > 0;) {
    if (!spread(view.modes_[i], digits, result)) return std::nullopt;
  }
  // Where any extent is zero there are no elements, so any layout is right.
  InlineVector<Size, 2 * kMaxModes> given;
  for (const Modes* modes : {&modes_, &view.modes_}) {
    for (const Mode& mode : *modes) given.push_back(mode.extent - 1);
  }
  for (const Digit& digit : digits) {
    if (!is_never_negative(digit.lowest, given) ||
        !is_never_negative(digit.mode.extent - 1 - digit.highest, given)) {
      return std::nullopt;
    }
  }
  return Layout(result, offset);
}

std::optional<Layout::Rows> Layout::rows(Size length) const {
  if (length == 0) return std::nullopt;
  Modes outer = modes_;
  Modes inner;
  while (length != 1) {
    if (outer.empty() || outer.back().extent == 0) return std::nullopt;
    Mode& last = outer.back();
    if (const std::optional<Size> rest = exact_quotient(length, last.extent)) {
      inner.insert(0, last);
      outer.pop_back();
      length = *rest;
    } else if (const std::optional<Size> count = exact_quotient(last.extent, length)) {
      inner.insert(0, {length, last.stride});
      last = {*count, last.stride * length};
      length = 1;
    } else {
      return std::nullopt;
    }
  }
  return Rows{Layout(outer, offset_), Layout(inner)};
}

std::optional<Shape> Layout::strides(const Shape& shape) const {
  Shape strides(shape.size(), 1);
  Layout rest = *this;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const std::optional<Rows> split = rest.rows(shape[axis]);
    if (!split || split->within.modes_.size() > 1) return std::nullopt;
    if (shape[axis] != 1) strides[axis] = split->within.modes_[0].stride;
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
