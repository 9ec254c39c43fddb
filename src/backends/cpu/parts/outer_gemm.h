#pragma once

#include "backends/cpu/parts/float_gemm.h"

namespace edgewise::cpu {

/// A FloatGemm on SME. A block of rows is transposed once, and then serves all panels.
class OuterGemm : public FloatGemm {
 public:
  static constexpr int64_t kPanelsForOneRow = 1;

  static bool computes(const Step& step) {
    return FloatGemm::computes(step) && step.inputs[weighted::kWeights].shape()[0] == 1;
  }

  /// No device has confirmed these costs, so they are cautious: a cluster of cores shares one
  /// matrix unit, which is far from them.
  static double cycles(const Variant& variant, const Step& step) {
    constexpr double kPerOuterProduct = 4, kPerVectorMoved = 8, kPerRowOfSums = 32,
                     kPerBlock = 1000;
    const Shape& w = step.inputs[weighted::kWeights].shape();
    const int64_t rows = gemm_rows(step), panels = ceil_div(w[1], kOuterTile);
    const auto tiles = static_cast<double>(ceil_div(rows, kOuterTile));
    const int64_t taps = element_count(w.from(3)), depth = taps * w[2];
    const int64_t loads = taps * ceil_div(w[2], kOuterTile / 2) * kOuterTile;
    const int64_t blocks = ceil_div(rows, rows_in_block(variant, depth));
    const double work =
        tiles * static_cast<double>(4 * panels * depth) * kPerOuterProduct +
        tiles * static_cast<double>(loads + 2 * depth) * kPerVectorMoved +
        static_cast<double>(rows * panels) * kPerRowOfSums +
        static_cast<double>(blocks) * kPerBlock +
        row_cycles(variant.isa, rows, w[1], Epilogue::fused_in(step.op)->operations());
    return with_memory_cycles(variant.isa, step, work, blocks);
  }

  OuterGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps)
      : FloatGemm(variant, step, results, taps),
        epilogue_(*Epilogue::fused_in(step.op)),
        depth_(std::ssize(taps) * group_inputs()) {
    for (const int64_t offset : taps) {
      if (segments_.empty() || segments_.back().offset + segments_.back().depth != offset) {
        segments_.push_back({offset, 0});
      }
      segments_.back().depth += group_inputs();
    }
    block_rows_ = rows_in_block(variant, depth_);
    scratch_bytes_ =
        bytes_of(std::min(block_rows_, round_up(gemm_rows(step), kOuterTile)) * depth_);
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): jobs know their GEMM's type.
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const {
    RowTable<float> outputs;
    RowTable<const float> residuals;
    const float* const* addends = point_at_results(call, rows, outputs, residuals);
    const int64_t first = panel_at(panels.first).channels.first;
    const int64_t columns = panel_at(panels.end() - 1).channels.end() - first;
    isa_.outer_gemm({{.rows = rows.count,
                      .a = inputs,
                      .segments = segments_.data(),
                      .segment_count = std::ssize(segments_),
                      .b = weights(call, panels.first),
                      .bias = bias(call) + first,
                      .addend = addends,
                      .c = outputs.data(),
                      .c_offset = first,
                      .columns = columns,
                      .clamp = epilogue_.clamp()},
                     depth_,
                     call.scratch.at(),
                     call.scratch.lacks(Scratch::kDerived, rows.first)});
    epilogue_.finish(*isa_.micro, outputs.data(), rows.count, first, columns);
  }

 private:
  /// Whole tiles, which stay in the cache once they are transposed.
  static int64_t rows_in_block(const Variant& variant, int64_t depth) {
    const int64_t tiles = variant.isa.cache_bytes / bytes_of(depth * kOuterTile);
    return std::clamp<int64_t>(tiles, 1, kMaxRows / kOuterTile) * kOuterTile;
  }

  Epilogue epilogue_;
  int64_t depth_;
  int64_t scratch_bytes_;
  std::vector<Segment> segments_;
};

}  // namespace edgewise::cpu
