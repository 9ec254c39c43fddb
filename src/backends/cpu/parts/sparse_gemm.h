#pragma once

#include "backends/cpu/parts/float_gemm.h"
#include "base/pages.h"

namespace edgewise::cpu {

/// A FloatGemm that skips the zeros among its inputs, of which a ReLU leaves about half. Its
/// panels are wide, and are taken in slices that stay in the first-level cache.
class SparseGemm : public FloatGemm {
 public:
  static constexpr int64_t kPanelsForOneRow = 1;

  static bool computes(const Step& step) {
    return FloatGemm::computes(step) && step.inputs[weighted::kWeights].shape()[0] == 1;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    if (request.zeros == 0) return {};
    std::vector<Candidate> candidates = FloatGemm::propose(variant, request);
    candidates[0].step.hints.zeros = request.zeros;
    return candidates;
  }

  static Results read(StepReader& in) {
    in.expect(in.step.output().shape()[1] % in.variant.isa.lanes == 0);
    return FloatGemm::read(in);
  }

  static double cycles(const Variant& variant, const Step& step) {
    constexpr double kPerLoad = 0.63, kLatency = 4;
    const Isa& isa = variant.isa;
    const Shape& w = step.inputs[weighted::kWeights].shape();
    const int64_t rows = gemm_rows(step), depth = element_count(w.from(2));
    const auto slices =
        static_cast<double>(element_count(w.from(3)) * ceil_div(w[2], kDeepestSlice));
    const double nonzeros = static_cast<double>(depth) * (1 - step.hints.zeros);
    const auto panel_cycles = [&](int64_t columns) {
      const auto vectors = static_cast<double>(columns) / isa.lanes;
      return nonzeros * std::max(kLatency, (vectors + 1) * kPerLoad) +
             slices * (25 + 2.5 * vectors);
    };
    const int64_t whole = w[1] / variant.tile_width(), rest = w[1] % variant.tile_width();
    const double row = static_cast<double>(whole) * panel_cycles(variant.tile_width()) +
                       (rest > 0 ? panel_cycles(rest) : 0);
    // Each slice comes into the first-level cache once for a block of rows, while little else is
    // done.
    const int64_t bytes = step.inputs[weighted::kWeights].stored_bytes();
    const double work = static_cast<double>(rows) * row + row_cycles(isa, rows, depth, 4) +
                        row_cycles(isa, rows, w[1], Epilogue::fused_in(step.op)->operations());
    return with_memory_cycles(isa, step, work + static_cast<double>(bytes) / 32);
  }

  SparseGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps)
      : FloatGemm(variant, step, results, taps), epilogue_(*Epilogue::fused_in(step.op)) {
    for (const int64_t offset : taps) {
      for_each_block({offset, group_inputs()}, kDeepestSlice, isa_.lanes, [&](const Range& slice) {
        slices_.push_back({slice.first, slice.count});
      });
    }
    const int64_t rows = std::min(block_rows(), gemm_rows(step));
    mask_bytes_ = round_up(bytes_of<uint64_t>(rows * std::ssize(slices_)), kAlignment);
    sums_bytes_ = bytes_of(rows * width_);
  }

  int64_t scratch_bytes() const { return mask_bytes_ + sums_bytes_; }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): jobs know their GEMM's type.
  void run(const Call& call, const float* const* inputs, const Range& rows,
           const Range& panels) const {
    RowTable<float> outputs;
    RowTable<const float> residuals;
    const float* const* addends = point_at_results(call, rows, outputs, residuals);
    auto* masks = call.scratch.at<uint64_t>();
    if (call.scratch.lacks(Scratch::kDerived, rows.first)) {
      isa_.micro->find_nonzeros({rows.count, inputs, slices_.data(), std::ssize(slices_), masks});
    }
    // Sums that waited in the output would be drawn away by the prefetches of the neighbouring
    // core.
    RowTable<float> sums;
    list_rows(sums.data(), call.scratch.at(mask_bytes_), width_, rows.count);
    const int64_t prefetch_step = ceil_div(bytes_of(kDeepestSlice * width_), rows.count);
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      const Range columns = panel_at(panel).channels;
      const float* b = weights(call, panel);
      for (const Segment& slice : slices_) {
        const bool first = &slice == &slices_.front(), last = &slice == &slices_.back();
        const float* next = b + slice.depth * width_;
        isa_.micro->sparse_gemm[columns.count / isa_.lanes - 1](
            {{.rows = rows.count,
              .a = inputs,
              .a_offset = slice.offset,
              .b = b,
              .b_stride = width_,
              .bias = first ? bias(call) + columns.first : nullptr,
              .addend = first ? addends : sums.data(),
              .c = last ? outputs.data() : sums.data(),
              .c_offset = last ? columns.first : 0,
              .clamp = last ? epilogue_.clamp() : Clamp{},
              .prefetch = next,
              .prefetch_step = prefetch_step},
             masks + (&slice - slices_.data()) * rows.count,
             first ? columns.first : 0});
        b = next;
      }
      epilogue_.finish(*isa_.micro, outputs.data(), rows.count, columns.first, columns.count);
    }
  }

 private:
  /// One mask covers a slice.
  static constexpr int64_t kDeepestSlice = 64;

  int64_t mask_bytes_;
  int64_t sums_bytes_;
  Epilogue epilogue_;
  std::vector<Segment> slices_;
};

}  // namespace edgewise::cpu
