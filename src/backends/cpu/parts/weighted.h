// What the kernels for Linear and Conv, in float and in integers, have in common.
#pragma once

#include "backends/cpu/parts/panels.h"
#include "ops/convolution.h"

namespace edgewise::cpu {

/// Whether `step` is an `op` in float32 or int8, with constant weights and an activation that has a
/// microkernel.
bool is_weighted(const Step& step, OpKind op);

/// The step on channels-last operands and the given packed weights. `residual` is that input's
/// index.
Candidate weighted_candidate(const Step& step, const Operand& weights,
                             size_t residual = weighted::kResidual);

/// The pixels of a convolution's output, or the rows of a Linear's.
inline int64_t gemm_rows(const Step& step) {
  return step.output().type.count() / step.output().shape()[1];
}

/// For a GEMM whose microkernel takes `depth` steps.
double multiply_cycles(const Variant& variant, const Step& step, int64_t depth);
/// `work`, and meanwhile the step's weights and other operands from memory.
double with_memory_cycles(const Isa& isa, const Step& step, double work, int64_t weight_passes = 1);

/// `usual` as the step's hints scale it, in whole multiples of `grain` up to `most`.
int64_t tuned_block(const Step& step, int64_t usual, int64_t grain, int64_t most);

/// A GEMM whose `rows` go in `blocks`, each of which reads all the weights.
struct GemmWork {
  int64_t rows;
  int64_t blocks;
  int64_t panels;
  /// Whether the weights outweigh the inputs.
  bool heavy;
  /// If there are that many blocks, there are that many tasks, and each takes all panels.
  int64_t enough_blocks = INT64_MAX;
  int64_t row_grain = 1;
  int64_t panel_grain = 1;

  /// If there are too few blocks for the threads, they get smaller ones. With heavy weights they
  /// split the panels instead, and each prepares the block's inputs.
  Grid share_out(const Workload& workload) const;
};

/// Stages `count` rows of adjacent inputs for `gemm`, `pitch` apart from `to` on. Rows that
/// follow each other go in one call.
template <typename Gemm, typename Element>
void stage_rows(const Gemm& gemm, const Element* const* rows, int64_t count, Element* to,
                int64_t pitch) {
  const int64_t depth = gemm.group_inputs();
  const Image dense{.channels = depth, .channel_stride = 1, .pixel_stride = depth};
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && rows[end] == rows[end - 1] + depth) ++end;
    gemm.stage(to + first * pitch, rows[first], end - first, dense);
  }
}

/// The operands of a pool or a float convolution that needs them all channels-last.
struct ImageOperands {
  static ImageOperands of_pool(StepReader& in) {
    return {in.input(0, Image::channels_last), in.output(Image::channels_last)};
  }
  static ImageOperands of_conv(StepReader& in, const Operand& packed_weights);

  Image input;
  Image output;
  std::optional<Image> residual;
  Vector bias;
};

/// The window of a convolution or a pool, along the height and the width of an Image.
struct Window2d {
  explicit Window2d(const Step& step);

  int64_t taps() const { return y.size * x.size; }

  Slide y;
  Slide x;
};

/// How the weights of a step fall into groups and panels.
class GemmShape {
 public:
  /// How many panels a lone row takes at once.
  static constexpr int64_t kPanelsForOneRow = 1;

  GemmShape(const Variant& variant, const Step& step);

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
    Range channels;
  };
  Panel panel_at(int64_t i) const {
    const int64_t group = i / group_panels_, first = i % group_panels_ * width_;
    return {group, {group * group_outputs_ + first, std::min(width_, group_outputs_ - first)}};
  }

 protected:
  const Isa& isa_;
  int64_t width_;
  int64_t block_rows_;

 private:
  int64_t groups_;
  int64_t group_outputs_;
  int64_t group_inputs_;
  int64_t group_panels_;
  bool splits_columns_;
};

}  // namespace edgewise::cpu
