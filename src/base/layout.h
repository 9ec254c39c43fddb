#pragma once

#include <optional>

#include "base/shape.h"

namespace edgewise {

/// One digit of a mixed-radix index: it counts to `extent`, and each count moves by `stride`.
struct Mode {
  Size extent = 1;
  Size stride = 0;

  bool operator==(const Mode&) const = default;
};

inline constexpr size_t kMaxModes = 16;
using Modes = InlineVector<Mode, kMaxModes>;

/// Maps the row-major index of a tensor's element to a position.
///
/// The index is written in digits, one per mode, outermost first, and the position is `offset`
/// plus the sum of digit times stride. If positions are places in memory, this is a memory layout
/// such as NHWC or a weight packing. If they are row-major indices of another tensor, it is a view
/// of that tensor: any chain of reshapes, transposes, slices and broadcasts.
///
/// A layout knows no shape, so a reshape changes nothing. Modes are kept merged, so layouts that
/// map alike compare equal. With open sizes, an answer holds for all their values, so a function
/// may find none where each value alone has one.
class Layout {
 public:
  /// The layout of a single element.
  Layout() = default;
  explicit Layout(std::span<const Mode> modes, Size offset = 0);
  Layout(std::initializer_list<Mode> modes, Size offset = 0)
      : Layout(std::span(modes.begin(), modes.size()), offset) {}

  /// Row-major order; as a view, a reshape.
  static Layout identity(Size count);
  static Layout strided(const Shape& shape, const Shape& strides, Size offset = 0);
  /// Dense storage of `shape`, with its axes in `order`, outermost first.
  static Layout ordered(const Shape& shape, const Dims& order);
  static Layout channels_last(const Shape& shape);

  // Views of a tensor of shape `from`.
  static Layout transpose(const Shape& from, const Dims& order);
  static Layout broadcast(const Shape& from, const Shape& to);
  static Layout slice(const Shape& from, size_t axis, Size start, Size size, int64_t step = 1);

  const Modes& modes() const { return modes_; }
  Size offset() const { return offset_; }
  Size count() const;
  int64_t at(int64_t index) const;
  /// The lowest position, and one past the highest.
  Size first_position() const;
  Size end_position() const;

  bool is_identity() const { return offset_ == 0 && is_contiguous(); }
  /// True if each of the positions 0 to count() - 1 is taken exactly once.
  bool is_permutation() const { return !repeats() && *this == compacted(); }
  bool is_open() const;
  /// True if it broadcasts.
  bool repeats() const;
  /// True if consecutive elements are adjacent, wherever they start.
  bool is_contiguous() const {
    return modes_.empty() || (modes_.size() == 1 && modes_[0].stride == 1);
  }

  Layout shifted(Size distance) const { return Layout(modes_, offset_ + distance); }
  /// The same order in memory, without gaps. What is broadcast stays so.
  Layout compacted() const;
  /// Requires is_permutation().
  Layout inverse() const;

  /// Where the elements of `view` are, if the tensor it views has this layout. Empty if no layout
  /// can say that, as when a transposed 2x3 matrix is reshaped to 2x3 and transposed again.
  std::optional<Layout> through(const Layout& view) const;

  struct Rows;
  /// Reads the tensor as rows of `length` elements. Empty if rows differ in their inner layout.
  std::optional<Rows> rows(Size length) const;

  /// One stride for each axis of `shape`, if that is enough. An axis of size 1 gets stride 1.
  std::optional<Shape> strides(const Shape& shape) const;

  bool operator==(const Layout&) const = default;

 private:
  Modes modes_;
  Size offset_ = 0;
};

struct Layout::Rows {
  Layout starts;  ///< The position of each row's first element.
  Layout within;  ///< Positions relative to that.
};

/// With `change` applied to each of its sizes.
template <typename Change>
Layout with_sizes(const Layout& layout, const Change& change) {
  Modes modes;
  for (const Mode& mode : layout.modes())
    modes.push_back({std::invoke(change, mode.extent), std::invoke(change, mode.stride)});
  return Layout(modes, std::invoke(change, layout.offset()));
}

/// "(3:1, 64:3)+8": extent and stride of each mode, then the offset.
std::string to_string(const Layout& layout);

}  // namespace edgewise
