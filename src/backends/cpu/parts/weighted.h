// What the kernels for Linear and Conv, in float and in integers, have in common.
#pragma once

#include "backends/cpu/parts/panels.h"
#include "ops/convolution.h"

namespace edgewise::cpu {

/// Whether `step` is a float `op` with constant weights and an activation that has a microkernel.
bool is_weighted(const Step& step, OpKind op);

/// The step on channels-last operands and the given packed weights. `residual` is that input's
/// index.
Candidate weighted_candidate(const Step& step, const Operand& weights,
                             size_t residual = weighted::kResidual);

/// For a product whose microkernel takes `depth` steps.
double multiply_cycles(const Variant& variant, const Step& step, int64_t depth);
/// `work`, and meanwhile the step's weights and other operands from memory.
double with_memory_cycles(const Isa& isa, const Step& step, double work);

/// The tasks of a product whose `rows` go in `blocks`, each of which reads all the weights. If
/// there are too few blocks for the threads, they get smaller ones. With `heavy` weights they split
/// the panels instead, and each prepares the block's inputs.
Grid gemm_grid(int64_t rows, int64_t blocks, int64_t panels, bool heavy, const Workload& workload,
               int64_t row_grain = 1, int64_t panel_grain = 1);

/// A window as its window along the height and the width of an Image.
struct Window2d {
  explicit Window2d(const Window& window)
      : y(window[0]), x(window.size() > 1 ? window[1] : Slide{}) {}
  explicit Window2d(const Step& conv)
      : Window2d(weighted::window(conv.op, conv.inputs[weighted::kWeights].shape())) {}

  Slide y;
  Slide x;
};

/// How the weights of a step fall into groups and panels.
class GemmShape {
 public:
  GemmShape(const Variant& variant, const Step& step);
  GemmShape(const Variant& variant, const Step& step, int64_t block_rows)
      : GemmShape(variant, step) {
    block_rows_ = block_rows;
  }

  int64_t groups() const { return groups_; }
  int64_t group_inputs() const { return group_inputs_; }
  /// Of all groups.
  int64_t panels() const { return groups_ * group_panels_; }
  /// How many rows to multiply at once: few, unless the weights come from beyond the cache.
  int64_t block_rows() const { return block_rows_; }
  /// Whether threads should share out the weights, because those are larger than the inputs.
  bool splits_columns() const { return splits_columns_; }

  struct Panel {
    int64_t group;
    int64_t index;  ///< Within the group.
    Range channels;
  };
  Panel panel_at(int64_t i) const {
    const int64_t group = i / group_panels_, index = i % group_panels_, first = index * width_;
    return {
        group, index, {group * group_outputs_ + first, std::min(width_, group_outputs_ - first)}};
  }

 private:
  int64_t width_;
  int64_t groups_;
  int64_t group_outputs_;
  int64_t group_inputs_;
  int64_t group_panels_;
  int64_t block_rows_;
  bool splits_columns_;
};

}  // namespace edgewise::cpu
