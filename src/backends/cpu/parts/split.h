#pragma once

#include "base/shape.h"

namespace edgewise::cpu {

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

/// Cuts `total` items into parts of nearly equal size, each a multiple of `grain` but for the last.
class Split {
 public:
  /// Makes fewer parts than `parts` if there are not enough grains.
  Split(int64_t total, int64_t parts, int64_t grain = 1)
      : total_(total),
        grain_(grain),
        grains_(ceil_div(total, grain)),
        parts_(std::clamp<int64_t>(parts, 1, grains_)) {}

  /// The fewest parts that have at most `most` items each. `grain` must not exceed that.
  static Split at_most(int64_t total, int64_t most, int64_t grain = 1) {
    return {total, ceil_div(total, most / grain * grain), grain};
  }

  int64_t parts() const { return parts_; }
  int64_t largest() const { return std::min(ceil_div(grains_, parts_) * grain_, total_); }

  Range operator[](int64_t part) const {
    const int64_t first = start(part);
    return {first, std::min(start(part + 1), total_) - first};
  }

 private:
  int64_t start(int64_t part) const {
    return (part * (grains_ / parts_) + part * (grains_ % parts_) / parts_) * grain_;
  }

  int64_t total_;
  int64_t grain_;
  int64_t grains_;
  int64_t parts_;
};

/// Calls `body` for consecutive blocks that make up `range`.
template <typename Body>
void for_each_block(const Range& range, int64_t most, int64_t grain, const Body& body) {
  if (range.count <= most) return body(range);
  const Split blocks = Split::at_most(range.count, most, grain);
  for (int64_t i = 0; i < blocks.parts(); ++i) {
    const Range block = blocks[i];
    body(Range{range.first + block.first, block.count});
  }
}

/// Calls `body(item, lines)` for the part of `range` in each item, where each has `height` lines.
template <typename Body>
void for_each_image(const Range& range, int64_t height, const Body& body) {
  for (int64_t item = range.first / height, line = range.first; line < range.end(); ++item) {
    const int64_t y = line - item * height, count = std::min(range.end() - line, height - y);
    body(item, Range{y, count});
    line += count;
  }
}

/// Tasks that each take some rows and some columns. Each thread starts on consecutive tasks, so
/// threads differ in their rows if there are enough parts of those.
struct Grid {
  Split rows{1, 1};
  Split columns{1, 1};
  /// Consecutive tasks go down this many parts of the rows before they go on to the next columns.
  /// It must divide the number of those parts.
  int64_t sweep = 1;

  /// Cuts the rows first, and the columns only if that gives fewer than `tasks`.
  static Grid by_rows(int64_t rows, int64_t columns, int64_t tasks, int64_t column_grain = 1) {
    const Split split(rows, tasks);
    return {split, Split(columns, ceil_div(tasks, split.parts()), column_grain)};
  }

  int64_t tasks() const { return rows.parts() * columns.parts(); }
  Range rows_of(int64_t task) const {
    return rows[task / (sweep * columns.parts()) * sweep + task % sweep];
  }
  Range columns_of(int64_t task) const { return columns[task / sweep % columns.parts()]; }
};

}  // namespace edgewise::cpu
