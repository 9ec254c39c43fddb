// The forms in which kernels address their operands. Each is empty if a layout does not allow it.
#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/parts/split.h"
#include "base/loop_nest.h"
#include "program/backend.h"

namespace edgewise::cpu {

/// The size of `count` elements, for the layout of a scratch.
template <typename T = float>
int64_t bytes_of(int64_t count) {
  return count * int64_t{sizeof(T)};
}

/// The most rows that a microkernel is given at once.
inline constexpr int64_t kMaxRows = 256;

template <typename T>
using RowTable = std::array<T*, kMaxRows>;

/// Appends `count` addresses, `stride` apart, to a table, and returns its new end.
template <typename T, typename Element>
T** list_rows(T** table, Element* first, int64_t stride, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) table[i] = reinterpret_cast<T*>(first + i * stride);
  return table + count;
}

/// Rows of adjacent elements, wherever each starts.
struct Rows {
  /// Along the last axis.
  static std::optional<Rows> of(const Operand& operand);
  /// One row for each pixel, along axis 1.
  static std::optional<Rows> of_pixels(const Operand& operand);
  /// The rows that operand `i` of `outer` visits.
  static Rows of_loops(const LoopNest& outer, size_t i);

  /// Fills `table` with the addresses of some rows, whose elements have `size` bytes.
  template <typename T>
  void point_at(std::byte* base, int64_t size, const Range& range, T** table) const {
    const Mode inner = starts.modes().empty() ? Mode{} : starts.modes().back();
    const int64_t extent = inner.extent, stride = inner.stride;
    for (int64_t row = range.first; row < range.end();) {
      const int64_t run = std::min(range.end() - row, extent - row % extent);
      table = list_rows(table, base + starts.at(row) * size, stride * size, run);
      row += run;
    }
  }
  template <typename T>
  void point(T* base, const Range& range, T** table) const {
    point_at(reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(base)), sizeof(T),
             range, table);
  }

  Layout starts;
};

/// The last two axes of an operand, for each index of its first.
struct Matrices {
  static std::optional<Matrices> of(const Operand& operand);
  Matrices transposed() const { return {starts, column_stride, row_stride}; }

  Layout starts;
  int64_t row_stride;
  int64_t column_stride;
};

/// An operand with one or two spatial axes. One axis counts as a height.
struct Image {
  static std::optional<Image> of(const Operand& operand);
  /// Also requires adjacent channels.
  static std::optional<Image> channels_last(const Operand& operand);

  int64_t at(int64_t item, int64_t y, int64_t x) const {
    return offset + item * item_stride + y * row_stride + x * pixel_stride;
  }

  int64_t batch, channels, height, width;
  int64_t offset, item_stride, channel_stride, row_stride, pixel_stride;
};

/// Whether an operand has the rank of an Image.
inline bool is_image(const Operand& operand) {
  return operand.type.rank() == 3 || operand.type.rank() == 4;
}

/// Whether an operand is stored as it is, in row-major order.
inline bool is_contiguous(const Operand& operand) {
  return !operand.packed_shape && operand.layout.is_contiguous();
}

/// The first element of contiguous input `i`.
struct Vector {
  template <typename T = float>
  const T* in(const Call& call) const {
    return call.operand<T>(index) + offset;
  }

  size_t index;
  int64_t offset;
};

inline bool same_packing(const Operand& a, const Operand& b) {
  return a.packed_shape == b.packed_shape && a.layout == b.layout;
}

/// Reads the operands of a step in those forms, and notes whether all allow it. What it gives for
/// one that does not is of no use.
struct StepReader {
  template <typename T>
  using Form = std::optional<T> (*)(const Operand&);

  void expect(bool condition) { suits = suits && condition; }
  void expect_packing(size_t i, const Operand& packed) {
    expect(same_packing(step.inputs[i], packed));
  }
  template <typename T>
  T need(const std::optional<T>& value) {
    expect(value.has_value());
    return value.value_or(T{});
  }

  template <typename T>
  T input(size_t i, Form<T> form) {
    return need(form(step.inputs[i]));
  }
  template <typename T>
  T output(Form<T> form) {
    return need(form(step.output()));
  }
  /// Empty if the step has no such input.
  template <typename T>
  std::optional<T> optional_input(size_t i, Form<T> form) {
    return i < step.inputs.size() ? std::optional(input(i, form)) : std::nullopt;
  }
  Vector vector(size_t i) {
    expect(is_contiguous(step.inputs[i]));
    return {i, step.inputs[i].layout.offset()};
  }

  const Variant& variant;
  const Step& step;
  bool suits = true;
};

/// Sets the layout of the output, and of the inputs that have its rank, to channels-last.
Step with_channels_last(Step step);

/// copy_block() for floats, on whole vectors where the strides allow.
void move_block(const Isa& isa, float* to, const float* from, const Loop& rows,
                const Loop& columns);

double move_cycles(const Isa& isa, const Loop& rows, const Loop& columns);

}  // namespace edgewise::cpu
