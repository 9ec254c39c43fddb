#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {

/// An elementwise step as rows of adjacent elements. One of two inputs may repeat along a row.
/// Operand 0 of the loops is the output.
struct ElementLoops {
  static std::optional<ElementLoops> of(const Step& step);
  /// For `operations` on each vector.
  double cycles(const Isa& isa, const Step& step, double operations) const;

  LoopNest rows;
  Loop columns;
};

/// Shares out ElementLoops as tasks, and those as blocks that stay in the first-level cache.
class ElementBlocks {
 public:
  ElementBlocks(const ElementLoops& loops, const Workload& workload);

  int64_t tasks() const { return grid_.tasks(); }
  bool repeats(size_t operand) const { return strides_[operand] == 0; }

  /// Calls `body(rows, columns)`.
  template <typename Body>
  void for_each(int64_t task, const Body& body) const {
    const Range columns = grid_.columns_of(task);
    const int64_t height = std::clamp<int64_t>(kBlockElements / columns.count, 1, kMaxRows);
    for_each_block(grid_.rows_of(task), height, 1, [&](const Range& rows) {
      for_each_block(columns, kBlockElements, kGrain, [&](const Range& part) { body(rows, part); });
    });
  }

  /// Lists where a block's rows start in an operand whose elements have `size` bytes.
  template <typename T>
  void point(size_t operand, std::byte* buffer, size_t size, const Range& rows,
             const Range& columns, T** table) const {
    rows_[operand].point_at(buffer + columns.first * strides_[operand] * size, size, rows, table);
  }

 private:
  static constexpr int64_t kBlockElements = 4096;
  static constexpr int64_t kGrain = 64;

  Positions strides_;
  std::array<Rows, kMaxLoopOperands> rows_;
  Grid grid_;
};

}  // namespace edgewise::cpu
