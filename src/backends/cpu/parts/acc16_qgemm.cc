#include "backends/cpu/parts/acc16_qgemm.h"

#include <utility>

#include "backends/cpu/parts/cost.h"
#include "base/pages.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// Past this zero point, inputs have more room around it than above zero.
constexpr int64_t kHighestUncentred = 32;
/// Deeper rows than this would not stay in cache.
constexpr int64_t kDeepestRow = 1 << 16;

int64_t depth_of(const Step& step) { return element_count(step.inputs[kWeights].shape().from(2)); }

Operand packed_quads(const Variant& variant, const Step& step) {
  return packed_in_groups(step.inputs[kWeights], variant.tile_width(), kOctet / 2);
}

template <typename T>
T* at(std::byte* scratch, int64_t offset) {
  return reinterpret_cast<T*>(scratch + offset);
}

int64_t rows_per_block(const Isa& isa, const Step& step) {
  const int64_t fitting = isa.cache_bytes / 2 / (depth_of(step) + step.output().shape()[1]);
  return std::clamp<int64_t>(fitting / kAcc16Rows * kAcc16Rows, kAcc16Rows, kMaxRows);
}

}  // namespace

bool Acc16QGemm::computes(const Step& step, bool is_linear) {
  if (!QGemm::computes(step, is_linear)) return false;
  const Shape& w = step.inputs[kWeights].shape();
  return w[0] == 1 && w[2] % kOctet == 0 && depth_of(step) <= kDeepestRow;
}

std::vector<Candidate> Acc16QGemm::propose(const Variant& variant, const Request& request) {
  return {weighted_candidate(request.step, packed_quads(variant, request.step), kResidual)};
}

std::optional<Acc16QGemm::Results> Acc16QGemm::read(const Variant& variant, const Step& step) {
  return same_packing(step.inputs[kWeights], packed_quads(variant, step)) ? Results::of(step)
                                                                          : std::nullopt;
}

double Acc16QGemm::cycles(const Variant& variant, const Step& step) {
  const Isa& isa = variant.isa;
  const bool centred = step.op.get<ops::QConvolution>().padding > kHighestUncentred;
  const int64_t outputs = step.output().shape()[1], rows = step.output().type.count() / outputs;
  const int64_t passes = ceil_div(rows, rows_per_block(isa, step));
  const auto octets = static_cast<double>(depth_of(step)) / kOctet;
  const auto vectors = static_cast<double>(ceil_div(outputs, isa.lanes));
  // These allow for the Excess of typical inputs.
  const double per_octet = centred ? 2 + 2.0 * vectors : 1.2 + 1.85 * vectors;
  const double unsign = centred ? static_cast<double>(passes) * octets * vectors * 3 : 0;
  const double work = static_cast<double>(rows) * (octets * per_octet + vectors) + unsign +
                      Requantizer::cycles(isa, step);
  return overlapped(work, weight_cycles(isa, step, step.inputs[kWeights].stored_bytes(), passes) +
                              traffic_cycles(isa, step));
}

Acc16QGemm::Scratch::Scratch(int64_t rows, int64_t octets) : end(0) {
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

Acc16QGemm::Acc16QGemm(const Variant& variant, const Step& step, const Results& results,
                       const Ints& taps)
    : GemmShape(variant, step, rows_per_block(variant.isa, step)),
      isa_(variant.isa),
      zero_point_(step.op.get<ops::QConvolution>().padding),
      octets_(depth_of(step) / kOctet),
      scratch_(
          std::min(block_rows(),
                   round_up(step.output().type.count() / step.output().shape()[1], kAcc16Rows)),
          octets_),
      segments_(merged_segments(taps, group_inputs(), group_inputs() / kOctet)),
      requantizer_(isa_, step, results) {}

void Acc16QGemm::stage(uint8_t* to, const uint8_t* from, int64_t pixels,
                       const Image& strides) const {
  const int64_t inputs = group_inputs();
  copy_block(to, from, 1, {pixels, {inputs, strides.pixel_stride}},
             {inputs, {1, strides.channel_stride}});
}

void Acc16QGemm::run(const Call& call, const uint8_t* const* inputs, const Range& rows,
                     const Range& panels) const {
  Requantizer::Pixels pixels;
  requantizer_.find(call, rows, pixels);
  auto* blocks = at<Blocks>(call.scratch, scratch_.blocks);
  if (call.lacks(kDerived, rows.first)) {
    std::construct_at(blocks, pack(call.scratch, inputs, rows.count));
    if (blocks->empty()) widen(call.scratch, inputs, rows.count);
  }
  blocks->empty() ? run_widened(call, pixels, panels) : run_acc16(call, *blocks, pixels, panels);
}

Acc16QGemm::Blocks Acc16QGemm::pack(std::byte* scratch, const uint8_t* const* inputs,
                                    int64_t rows) const {
  const Split split = Split::at_most(rows, kRowsInSums, kAcc16Rows);
  Acc16Inputs next{.octets = octets_,
                   .centre = zero_point_ > kHighestUncentred ? zero_point_ : 0,
                   .packed = at<uint8_t>(scratch, scratch_.packed),
                   .row_terms = at<int32_t>(scratch, scratch_.row_terms),
                   .excess = at<Excess>(scratch, scratch_.excess)};
  Blocks blocks;
  for (int64_t i = 0; i < split.parts(); ++i) {
    const Acc16PackArgs args{inputs + split[i].first, segments_.data(), std::ssize(segments_),
                             at<uint8_t>(scratch, scratch_.flags)};
    next.rows = split[i].count;
    if (!isa_.acc16->pack(args, next)) return {};
    blocks.push_back(next);
    next.packed += next.rows * octets_ * kOctet;
    next.row_terms += next.rows;
    next.excess += next.excess_count;
  }
  return blocks;
}

void Acc16QGemm::run_acc16(const Call& call, const Blocks& blocks,
                           const Requantizer::Pixels& pixels, const Range& panels) const {
  const int64_t prefetch_step =
      std::min(ceil_div(kOctet * kAcc16Columns, ceil_div(pixels.count, kAcc16Rows)), kAlignment);
  for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const Range channels = panel_at(panel).channels;
    const int8_t* b = call.operand<int8_t>(kWeights) + panel * panel_bytes();
    Acc16DotArgs args{.b = b,
                      .offsets = requantizer_.offsets(call) + channels.first,
                      .columns = channels.count,
                      .sums = at<int32_t>(call.scratch, 0),
                      .prefetch_step = prefetch_step};
    if (blocks[0].centre != 0) {
      isa_.acc16->unsign_weights(blocks[0], args, at<int8_t>(call.scratch, scratch_.panel),
                                 at<int32_t>(call.scratch, scratch_.offsets));
    }
    int64_t first = 0;
    for (const Acc16Inputs& block : blocks) {
      args.prefetch = b + panel_bytes() + first / kAcc16Rows * octets_ * prefetch_step;
      isa_.acc16->dot(block, args);
      requantizer_.finish(call, pixels, {first, block.rows}, channels, args.sums, kAcc16Columns);
      first += block.rows;
    }
  }
}

void Acc16QGemm::widen(std::byte* scratch, const uint8_t* const* inputs, int64_t rows) const {
  auto* next = at<uint8_t>(scratch, scratch_.excess);
  for (int64_t row = 0; row < rows; ++row) {
    for (const Segment& segment : segments_) {
      isa_.dots->stage(next, inputs[row] + segment.offset, segment.depth * kOctet);
      next += segment.depth * kOctet * kWidenedPairs.input_bytes;
    }
  }
}

void Acc16QGemm::run_widened(const Call& call, const Requantizer::Pixels& pixels,
                             const Range& panels) const {
  constexpr DotForm kForm = kWidenedPairs;
  RowTable<const uint8_t> rows;
  list_rows(rows.data(), at<uint8_t>(call.scratch, scratch_.excess),
            octets_ * kOctet * kForm.input_bytes, pixels.count);
  const Segment depth{0, octets_ * kOctet / kForm.group};
  const int64_t height =
      tile_rows(isa_.registers - kSpareIntegerRegisters, kAcc16Columns / isa_.lanes);
  const DotArgs args{.a = rows.data(),
                     .segments = &depth,
                     .segment_count = 1,
                     .b = at<int8_t>(call.scratch, scratch_.panel),
                     .b_stride = kAcc16Columns * kForm.group,
                     .sums = at<int32_t>(call.scratch, 0),
                     .sums_stride = kAcc16Columns};
  for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const int8_t* b = call.operand<int8_t>(kWeights) + panel * panel_bytes();
    isa_.acc16->quads_to_pairs(at<int8_t>(call.scratch, scratch_.panel), b, octets_);
    run_dot_panel(isa_, requantizer_, call, pixels, panel_at(panel).channels, height,
                  std::span(b, panel_bytes()), args);
  }
}

}  // namespace edgewise::cpu
