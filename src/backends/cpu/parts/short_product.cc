#include "backends/cpu/parts/short_product.h"

#include <utility>

#include "backends/cpu/parts/cost.h"
#include "base/pages.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// Their sums stay in the first-level cache.
constexpr int64_t kRowsInSums = 64;
/// Past this zero point, inputs have more room around it than above zero.
constexpr int64_t kHighestUncentred = 32;
/// Deeper rows than this would not stay in cache.
constexpr int64_t kDeepestRow = 1 << 16;

int64_t depth_of(const Step& step) { return element_count(step.inputs[kWeights].shape().from(2)); }

uint8_t zero_point_of(const Step& step) { return step.attributes.integer("padding", 0); }

Operand packed_quads(const Variant& variant, const Step& step) {
  return packed_in_groups(step.inputs[kWeights], variant.tile_width(), kOctet / 2);
}

int64_t rows_per_block(const Isa& isa, const Step& step) {
  const int64_t fitting = isa.cache_bytes / 2 / (depth_of(step) + step.output().shape()[1]);
  return std::clamp<int64_t>(fitting / kShortRows * kShortRows, kShortRows, kMaxRows);
}

}  // namespace

bool ShortProduct::computes(const Step& step, bool is_linear) {
  if (!IntegerProduct::computes(step, is_linear)) return false;
  const Shape& w = step.inputs[kWeights].shape();
  return w[0] == 1 && w[2] % kOctet == 0 && depth_of(step) <= kDeepestRow;
}

std::vector<Candidate> ShortProduct::propose(const Variant& variant, const Request& request) {
  return {weighted_candidate(request.step, packed_quads(variant, request.step), kResidual)};
}

std::optional<ShortProduct::Results> ShortProduct::read(const Variant& variant, const Step& step) {
  return same_packing(step.inputs[kWeights], packed_quads(variant, step)) ? Results::of(step)
                                                                          : std::nullopt;
}

double ShortProduct::cycles(const Variant& variant, const Step& step) {
  const Isa& isa = variant.isa;
  const bool centred = zero_point_of(step) > kHighestUncentred;
  const int64_t outputs = step.output().shape()[1], rows = step.output().type.count() / outputs;
  const int64_t passes = ceil_div(rows, rows_per_block(isa, step));
  const auto octets = static_cast<double>(depth_of(step) / kOctet);
  const auto vectors = static_cast<double>(ceil_div(outputs, isa.lanes));
  // These allow for the Excess of typical inputs.
  const double per_octet = centred ? 2 + 2.0 * vectors : 1.2 + 1.85 * vectors;
  const double unsign = centred ? static_cast<double>(passes) * octets * vectors * 3 : 0;
  const double work = static_cast<double>(rows) * (octets * per_octet + vectors) + unsign +
                      Rescaler::cycles(isa, step);
  return overlapped(work, weight_cycles(isa, step, step.inputs[kWeights].stored_bytes(), passes) +
                              traffic_cycles(isa, step));
}

ShortProduct::Scratch::Scratch(int64_t rows, int64_t octets) : end(0) {
  const auto take = [&](int64_t count, size_t size) {
    return std::exchange(end, end + round_up(count * static_cast<int64_t>(size), kAlignment));
  };
  take(kRowsInSums * kShortColumns, sizeof(int32_t));
  offsets = take(kShortColumns, sizeof(int32_t));
  row_terms = take(rows, sizeof(int32_t));
  flags = take(rows / kShortRows * octets + kOctet, 1);
  panel = take(octets * kShortColumns, kOctet);
  packed = take(rows * octets, kOctet);
  excess = take(rows * octets + 1, sizeof(Excess));
}

ShortProduct::ShortProduct(const Variant& variant, const Step& step, const Results& results,
                           const Ints& taps)
    : ProductShape(variant, step),
      isa_(variant.isa),
      zero_point_(zero_point_of(step)),
      octets_(depth_of(step) / kOctet),
      block_rows_(rows_per_block(isa_, step)),
      scratch_(std::min(block_rows_, round_up(step.output().type.count() / step.output().shape()[1],
                                              kShortRows)),
               octets_),
      segments_(merged_segments(taps, group_inputs(), group_inputs() / kOctet)),
      rescaler_(isa_, step, results) {}

void ShortProduct::stage(uint8_t* to, const uint8_t* from, int64_t pixels,
                         const Image& strides) const {
  const int64_t inputs = group_inputs();
  copy_block(to, from, 1, {pixels, {inputs, strides.pixel_stride}},
             {inputs, {1, strides.channel_stride}});
}

void ShortProduct::run(const Call& call, const uint8_t* const* inputs, const Range& rows,
                       const Range& panels) const {
  const ShortSumMicrokernels& micro = *isa_.short_sums;
  auto* bytes = reinterpret_cast<uint8_t*>(call.scratch);
  const auto at = [&]<typename T>(T*& pointer, int64_t offset) {
    pointer = reinterpret_cast<T*>(bytes + offset);
  };
  const Split split = Split::at_most(rows.count, kRowsInSums, kShortRows);
  std::array<ShortInputs, kMaxRows / kRowsInSums> blocks;
  ShortInputs next{.octets = octets_, .centre = zero_point_ > kHighestUncentred ? zero_point_ : 0};
  at(next.packed, scratch_.packed);
  at(next.row_terms, scratch_.row_terms);
  at(next.excess, scratch_.excess);
  for (int64_t i = 0; i < split.parts(); ++i) {
    next.rows = split[i].count;
    micro.pack(
        {inputs + split[i].first, segments_.data(), std::ssize(segments_), bytes + scratch_.flags},
        next);
    blocks[i] = next;
    next.packed += next.rows * octets_ * kOctet;
    next.row_terms += next.rows;
    next.excess += next.excess_count;
  }

  Rescaler::Pixels pixels;
  rescaler_.find(call, rows, pixels);
  const int64_t panel_bytes = octets_ * kOctet * kShortColumns;
  const int64_t prefetch_step =
      std::min(ceil_div(kOctet * kShortColumns, ceil_div(rows.count, kShortRows)), kAlignment);
  for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const Range channels = panel_at(panel).channels;
    const int8_t* b = call.operand<int8_t>(kWeights) + panel * panel_bytes;
    ShortDotArgs args{.b = b,
                      .offsets = rescaler_.offsets(call) + channels.first,
                      .columns = channels.count,
                      .sums = reinterpret_cast<int32_t*>(bytes),
                      .prefetch_step = prefetch_step};
    if (next.centre != 0) {
      micro.unsign_weights(next, args, reinterpret_cast<int8_t*>(bytes + scratch_.panel),
                           reinterpret_cast<int32_t*>(bytes + scratch_.offsets));
    }
    for (int64_t i = 0, first = 0; i < split.parts(); first += blocks[i++].rows) {
      args.prefetch = b + panel_bytes + first / kShortRows * octets_ * prefetch_step;
      micro.dot(blocks[i], args);
      rescaler_.finish(call, pixels, {first, blocks[i].rows}, channels, args.sums, kShortColumns);
    }
  }
}

}  // namespace edgewise::cpu
