#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/epilogue.h"

namespace edgewise::cpu {

/// Multiplies rows of A by a matrix B that is packed as [panel][depth][column of the panel], so
/// that the microkernel reads it from start to end. In 16 bits, the depth is in words.
class PanelGemm {
 public:
  /// `segments` says where the depth lies in each row of A.
  PanelGemm(const Variant& variant, int64_t columns, const std::vector<Segment>& segments,
            const Epilogue& epilogue = {});

  int64_t panels() const { return ceil_div(columns_, width_); }
  int64_t panel_floats() const { return depth_ * width_; }
  int64_t packed_floats() const { return panels() * panel_floats(); }
  Range columns_of(int64_t panel) const {
    return {panel * width_, std::min(width_, columns_ - panel * width_)};
  }

  /// Computes one panel of C, and meanwhile fetches the memory that follows that panel of B.
  /// `block` gives only the rows and the operands: `b` is the panel, and `bias` and `c_offset` are
  /// those of its first column.
  void run(const GemmArgs& block, int64_t panel) const;
  /// Computes some panels. `block` is that of the first of them.
  void run(GemmArgs block, const Range& panels) const;

  /// Packs one panel of a matrix that has the given strides.
  void pack(float* panel_data, int64_t panel, const float* b, const Matrices& strides) const;

  /// After this many words, sums in float16 are added to C and start again. That bounds their error
  /// however deep the matrix is.
  static constexpr int64_t kDeepestFloat16Pass = 128;

 private:
  /// Segments that are multiplied in one go. Their part of the panel stays in cache.
  struct Pass {
    Range segments;
    Range depth;
  };

  GemmArgs arguments(GemmArgs block, const Pass& pass, int64_t columns) const;

  Variant variant_;
  int64_t width_;
  int64_t columns_;
  int64_t depth_ = 0;
  Epilogue epilogue_;
  std::vector<Segment> segments_;
  std::vector<Pass> passes_;
};

/// The time to pack a depth x columns matrix.
double pack_cycles(const Variant& variant, int64_t depth, int64_t columns, const Matrices& strides);

/// Weights [groups, outputs, inputs, taps...] as panels whose depth runs over taps, then inputs.
/// `taps` replaces the weights' own if they are transformed.
Operand packed_in_panels(const Variant& variant, Operand weights, const Shape& taps);
inline Operand packed_in_panels(const Variant& variant, const Operand& weights) {
  return packed_in_panels(variant, weights, Shape(weights.shape().from(3)));
}

}  // namespace edgewise::cpu
