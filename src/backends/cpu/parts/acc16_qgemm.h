#pragma once

#include <numeric>

#include "backends/cpu/parts/qgemm.h"
#include "base/pages.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {

/// A QGemm that accumulates in 16 bits where that is exact; see integer/acc16.h. Where it is not,
/// it widens the inputs and multiplies as its base does.
class Acc16QGemm : public QGemm {
 public:
  static bool computes(const Step& step) {
    if (!QGemm::computes(step)) return false;
    const Shape& w = step.inputs[qweighted::kWeights].shape();
    return w[0] == 1 && w[2] % kOctet == 0 && depth_of(step) <= kDeepestRow;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return {weighted_candidate(request.step, packed_quads(variant, request.step),
                               qweighted::kResidual)};
  }

  static Results read(StepReader& in) {
    in.expect_packing(qweighted::kWeights, packed_quads(in.variant, in.step));
    return Results::read(in);
  }

  static double cycles(const Variant& variant, const Step& step) {
    const Isa& isa = variant.isa;
    const bool centred =
        step.op.get<ops::QConvolution>().padding > kHighestUncentred || has_computed_zero(step);
    const int64_t outputs = step.output().shape()[1], rows = gemm_rows(step);
    const int64_t passes = ceil_div(rows, rows_per_block(isa, step));
    const auto octets = static_cast<double>(depth_of(step)) / kOctet;
    const auto vectors = static_cast<double>(ceil_div(outputs, isa.lanes));
    // These allow for the Excess of typical inputs.
    const double per_octet = centred ? 2 + 2.0 * vectors : 1.2 + 1.85 * vectors;
    const double unsign = centred ? static_cast<double>(passes) * octets * vectors * 3 : 0;
    const double work = static_cast<double>(rows) * (octets * per_octet + vectors) + unsign +
                        Requantizer::cycles(isa, step);
    return with_memory_cycles(isa, step, work, passes);
  }

  static int64_t pixel_pitch(const Variant& /*variant*/, const Step& step) {
    return step.inputs[qweighted::kInput].shape()[1];
  }

  Acc16QGemm(const Variant& variant, const Step& step, const Results& results, const Ints& taps)
      : QGemm(variant, step, results, taps),
        guesses_centre_(has_computed_zero(step)),
        octets_(depth_of(step) / kOctet),
        parts_(std::min(rows_per_block(isa_, step), round_up(gemm_rows(step), kAcc16Rows)),
               octets_),
        octet_segments_(merged_segments(taps, group_inputs(), group_inputs() / kOctet)) {
    block_rows_ = rows_per_block(isa_, step);
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): jobs know their GEMM's type.
  int64_t scratch_bytes() const { return parts_.end; }
  static bool reads_in_place() { return true; }
  void stage(uint8_t* to, const uint8_t* from, int64_t pixels, const Image& strides) const {
    const int64_t inputs = group_inputs();
    copy_block(to, from, 1, {pixels, {inputs, strides.pixel_stride}},
               {inputs, {1, strides.channel_stride}});
  }

  void pad(uint8_t* to, int64_t pixels) const {
    std::fill_n(to, pixels * group_inputs(), padding_);
  }
  void run(const Call& call, const uint8_t* const* inputs, const Range& rows,
           const Range& panels) const {
    Requantizer::Pixels pixels;
    requantizer_.find(call, rows, pixels);
    auto* blocks = call.scratch.at<Blocks>(parts_.blocks);
    if (call.scratch.lacks(Scratch::kDerived, rows.first)) {
      std::construct_at(blocks, pack(call.scratch, inputs, rows.count));
      if (blocks->empty()) widen(call.scratch, inputs, rows.count);
    }
    blocks->empty() ? run_widened(call, pixels, panels) : run_acc16(call, *blocks, pixels, panels);
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  /// Past this zero point, inputs have more room around it than above zero.
  static constexpr int64_t kHighestUncentred = 32;
  /// Deeper rows than this would not stay in cache.
  static constexpr int64_t kDeepestRow = 1 << 16;

  static int64_t depth_of(const Step& step) {
    return element_count(step.inputs[qweighted::kWeights].shape().from(2));
  }

  /// As after a dynamic quantization. The offsets then come from the run too.
  static bool has_computed_zero(const Step& step) {
    return step.inputs[qweighted::kOffsets].space != Space::kWeights;
  }

  /// Any centre gives the same sums. Most inputs are near their zero point, so their mean tells it.
  int32_t centre_of(const uint8_t* row) const {
    const std::span sample(row + octet_segments_[0].offset,
                           std::min<int64_t>(octet_segments_[0].depth, 16) * kOctet);
    const int32_t zero = guesses_centre_ ? std::accumulate(sample.begin(), sample.end(), 0) /
                                               static_cast<int32_t>(sample.size())
                                         : padding_;
    return zero > kHighestUncentred ? zero : 0;
  }

  static Operand packed_quads(const Variant& variant, const Step& step) {
    return packed_in_groups(step.inputs[qweighted::kWeights], variant.tile_width(), kOctet / 2);
  }

  static int64_t rows_per_block(const Isa& isa, const Step& step) {
    const int64_t fitting = isa.cache_bytes / 2 / (depth_of(step) + step.output().shape()[1]);
    return std::clamp<int64_t>(fitting / kAcc16Rows * kAcc16Rows, kAcc16Rows, kMaxRows);
  }

  using Blocks = InlineVector<Acc16Inputs, kMaxRows / kRowsInSums>;

  /// Where each part of the scratch starts. The sums are first.
  struct ScratchParts {
    ScratchParts(int64_t rows, int64_t octets) : end(0) {
      const auto take = [&](int64_t count, size_t size) {
        return std::exchange(end, end + round_up(count * static_cast<int64_t>(size), kAlignment));
      };
      take(kRowsInSums * kAcc16Columns, sizeof(int32_t));
      blocks = take(1, sizeof(Blocks));
      offsets = take(kAcc16Columns, sizeof(int32_t));
      row_terms = take(rows, sizeof(int32_t));
      flags = take(rows / kAcc16Rows * octets + kOctet, 1);
      panel = take(octets * kAcc16Columns, kOctet);
      packed = take(rows * octets, kOctet);
      excess = take(rows * octets + 1, sizeof(Excess));
    }

    int64_t blocks, offsets, row_terms, flags, panel, packed, end;
    int64_t excess;  ///< Or else widened inputs.
  };

  /// Empty if the inputs are too large.
  Blocks pack(const Scratch& scratch, const uint8_t* const* inputs, int64_t rows) const {
    const Split split = Split::at_most(rows, kRowsInSums, kAcc16Rows);
    Acc16Inputs next{.octets = octets_,
                     .centre = centre_of(inputs[0]),
                     .packed = scratch.at<uint8_t>(parts_.packed),
                     .row_terms = scratch.at<int32_t>(parts_.row_terms),
                     .excess = scratch.at<Excess>(parts_.excess)};
    Blocks blocks;
    for (int64_t i = 0; i < split.parts(); ++i) {
      const Acc16PackArgs args{inputs + split[i].first, octet_segments_.data(),
                               std::ssize(octet_segments_), scratch.at<uint8_t>(parts_.flags)};
      next.rows = split[i].count;
      if (!isa_.acc16->pack(args, next)) return {};
      blocks.push_back(next);
      next.packed += next.rows * octets_ * kOctet;
      next.row_terms += next.rows;
      next.excess += next.excess_count;
    }
    return blocks;
  }

  void run_acc16(const Call& call, const Blocks& blocks, const Requantizer::Pixels& pixels,
                 const Range& panels) const {
    const int64_t prefetch_step =
        std::min(ceil_div(kOctet * kAcc16Columns, ceil_div(pixels.count, kAcc16Rows)), kAlignment);
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      const Range channels = panel_at(panel).channels;
      const int8_t* b = weights(call, panel);
      Acc16DotArgs args{.b = b,
                        .offsets = requantizer_.offsets(call) + channels.first,
                        .columns = channels.count,
                        .sums = call.scratch.at<int32_t>(),
                        .prefetch_step = prefetch_step};
      if (blocks[0].centre != 0) {
        isa_.acc16->unsign_weights(blocks[0], args, call.scratch.at<int8_t>(parts_.panel),
                                   call.scratch.at<int32_t>(parts_.offsets));
      }
      int64_t first = 0;
      for (const Acc16Inputs& block : blocks) {
        args.prefetch = b + panel_bytes_ + first / kAcc16Rows * octets_ * prefetch_step;
        isa_.acc16->dot(block, args);
        requantizer_.finish(call, pixels, {first, block.rows}, channels, args.sums, kAcc16Columns);
        first += block.rows;
      }
    }
  }

  void widen(const Scratch& scratch, const uint8_t* const* inputs, int64_t rows) const {
    auto* next = scratch.at<uint8_t>(parts_.excess);
    for (int64_t row = 0; row < rows; ++row) {
      for (const Segment& segment : octet_segments_) {
        isa_.dots->stage(next, inputs[row] + segment.offset, segment.depth * kOctet);
        next += segment.depth * kOctet * kWidenedPairs.input_bytes;
      }
    }
  }

  void run_widened(const Call& call, const Requantizer::Pixels& pixels, const Range& panels) const {
    RowTable<const uint8_t> rows;
    list_rows(rows.data(), call.scratch.at<uint8_t>(parts_.excess),
              octets_ * kOctet * kWidenedPairs.input_bytes, pixels.count);
    const Segment depth{0, octets_ * kOctet / kWidenedPairs.group};
    auto* pairs = call.scratch.at<int8_t>(parts_.panel);
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      isa_.acc16->quads_to_pairs(pairs, weights(call, panel), octets_);
      multiply(call, pixels, panel, rows.data(), {&depth, 1}, pairs);
    }
  }

  bool guesses_centre_;
  int64_t octets_;
  ScratchParts parts_;
  std::vector<Segment> octet_segments_;
};

}  // namespace edgewise::cpu
