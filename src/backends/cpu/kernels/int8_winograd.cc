// Exact Winograd convolution in int8; see integer/winograd.h. It serves the instruction sets that
// multiply in 16 bits anyway, where a direct integer convolution loses to a float Winograd one.
#include "backends/cpu/parts/qgemm.h"
#include "backends/cpu/parts/winograd.h"
#include "base/pages.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

constexpr int64_t kSide = 2;
constexpr int64_t kPositions = 16;
constexpr int64_t kMaxInt8Tiles = 48;
/// Four times the largest sum must fit an int32.
constexpr int64_t kMaxChannels = INT32_MAX / (4 * 9 * UINT8_MAX * -INT8_MIN);

/// As int16 [panel][position][pair of inputs][column][input of the pair].
Operand transformed_int8_weights(const Variant& variant, const Step& step) {
  Operand weights = step.inputs[kWeights];
  const Shape& w = weights.shape();
  const int64_t width = variant.tile_width(), panels = ceil_div(w[1], width);
  weights.packed_shape = {panels * width, kPositions, round_up(w[2], 2), sizeof(int16_t)};
  weights.layout = Layout::ordered(
      {panels, width, kPositions * ceil_div(w[2], 2), 2 * sizeof(int16_t)}, {0, 2, 1, 3});
  return weights;
}

void transform_weights(const Tensor& weights, int64_t width, int16_t* packed) {
  const auto transform = [](int a, int b, int c) {
    return std::array{2 * a, a + b + c, a - b + c, 2 * c};
  };
  const int64_t outputs = weights.shape()[1], inputs = weights.shape()[2];
  const int64_t position_words = round_up(inputs, 2) * width;
  std::fill_n(packed, ceil_div(outputs, width) * kPositions * position_words, 0);
  const Tensor dense = weights.dense();
  for (int64_t filter = 0; filter < outputs * inputs; ++filter) {
    const int8_t* g = dense.data<int8_t>() + 9 * filter;
    const int64_t n = filter / inputs, c = filter % inputs;
    int16_t* to =
        packed + n / width * kPositions * position_words + (c / 2 * width + n % width) * 2 + c % 2;
    const std::array rows = {transform(g[0], g[1], g[2]), transform(g[3], g[4], g[5]),
                             transform(g[6], g[7], g[8])};
    for (int64_t x = 0; x < 4; ++x) {
      const std::array column = transform(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < 4; ++y)
        to[(4 * y + x) * position_words] = static_cast<int16_t>(column[y]);
    }
  }
}

class Int8WinogradJob final : public GridJob {
 public:
  struct Problem {
    Image input;
    Requantizer::Results results;
  };

  static bool computes(const Step& step) {
    return is_weighted(step, Op::kQConv) && WinogradTiling::suits(step) &&
           step.inputs[kInput].shape()[1] <= kMaxChannels;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    Candidate candidate = weighted_candidate(
        request.step, transformed_int8_weights(variant, request.step), kResidual);
    candidate.transform = [width = variant.tile_width()](const Tensor& weights, std::byte* packed) {
      transform_weights(weights, width, reinterpret_cast<int16_t*>(packed));
    };
    return {candidate};
  }

  static Problem read(StepReader& in) {
    const Image input = in.input(kInput, Image::channels_last);
    in.expect(input.channels >= 2 * in.variant.isa.lanes);
    in.expect_packing(kWeights, transformed_int8_weights(in.variant, in.step));
    return {input, Requantizer::Results::read(in)};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Isa& isa = variant.isa;
    const int64_t tiles = WinogradTiling(step, kSide).count(),
                  blocks = ceil_div(tiles, kMaxInt8Tiles);
    const int64_t pairs = ceil_div(problem.input.channels, 2), outputs = step.output().shape()[1];
    const double multiply = kWidenedSlowdown * static_cast<double>(blocks * kPositions) *
                            gemm_cycles(variant, ceil_div(tiles, blocks), pairs, outputs);
    const double transform =
        row_cycles(isa, tiles, pairs + outputs, 4 * kPositions) + Requantizer::cycles(isa, step);
    return overlapped(multiply,
                      weight_cycles(isa, step, step.inputs[kWeights].stored_bytes(), blocks)) +
           overlapped(transform, traffic_cycles(isa, step));
  }

  Int8WinogradJob(const Variant& variant, const Step& step, const Problem& problem,
                  const Workload& workload)
      : GridJob(variant),
        input_(problem.input),
        tiling_(step, kSide),
        requantizer_(variant.isa, step, problem.results),
        shape_(variant, step),
        height_(step.output().shape()[2]),
        width_(step.output().shape()[3]),
        depth_{0, ceil_div(input_.channels, 2)},
        padding_(input_.channels, step.op.get<ops::QConvolution>().padding) {
    grid_ = tiling_.share_out(kMaxInt8Tiles, shape_.panels(), shape_.splits_columns(), workload);
    input_stride_ = round_up(grid_.rows.largest() * 2 * depth_.depth, kAlignment) + kAlignment / 2;
    scratch_bytes_ = sums_bytes() + bytes_of<int16_t>(kPositions * input_stride_);
  }

  void compute(const Call& call, const Range& tiles, const Range& panels) const override {
    auto* inputs = call.scratch.at<int16_t>(sums_bytes());
    std::array<const uint8_t*, kMaxInt8Tiles> rows;
    const bool transforms = call.scratch.lacks(Scratch::kInputs, tiles.first);
    for (int64_t i = 0; i < tiles.count; ++i) {
      int16_t* row = inputs + i * 2 * depth_.depth;
      rows[i] = reinterpret_cast<const uint8_t*>(row);
      if (transforms) transform_input(call, tiles.first + i, row);
    }

    static constexpr std::array<int32_t, 16 * kMaxTileVectors> kZeros{};
    const int64_t width = variant_.tile_width(), b_stride = 2 * width * int64_t{sizeof(int16_t)};
    const int64_t position_bytes = depth_.depth * b_stride;
    const int64_t prefetch_step =
        std::min(ceil_div(b_stride, ceil_div(tiles.count, variant_.tile_height())), kAlignment);
    auto* products = call.scratch.at<int32_t>();
    int32_t* sums = products + kPositions * tiles.count * width;
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      const Range channels = shape_.panel_at(panel).channels;
      const Microkernel<DotArgs> dot =
          integers().dot_words[ceil_div(channels.count, isa().lanes) - 1];
      for (int64_t position = 0; position < kPositions; ++position) {
        const int8_t* b =
            call.operand<int8_t>(kWeights) + (panel * kPositions + position) * position_bytes;
        dot({.rows = tiles.count,
             .a = rows.data(),
             .a_offset = position * input_stride_ * int64_t{sizeof(int16_t)},
             .segments = &depth_,
             .segment_count = 1,
             .b = b,
             .b_stride = b_stride,
             .offsets = kZeros.data(),
             .columns = channels.count,
             .sums = products + position * tiles.count * width,
             .sums_stride = width,
             .prefetch = b + position_bytes,
             .prefetch_step = prefetch_step});
      }
      integers().winograd_output({products, requantizer_.offsets(call) + channels.first, sums,
                                  tiles.count, channels.count, width});
      finish(call, tiles, channels, sums);
    }
  }

 private:
  /// For the products of all positions, and then the sums of four pixels, of each tile.
  int64_t sums_bytes() const {
    const int64_t sums =
        (kPositions + kSide * kSide) * grid_.rows.largest() * variant_.tile_width();
    return round_up(bytes_of<int32_t>(sums), kAlignment);
  }

  void transform_input(const Call& call, int64_t tile, int16_t* to) const {
    std::array<const uint8_t*, kPositions> pixels;
    tiling_.point_at_inputs(input_, call.operand<const uint8_t>(kInput), tile, padding_.data(),
                            pixels.data());
    integers().winograd_input(to, input_stride_, pixels.data(), input_.channels);
  }

  /// Tiles that lie side by side make two runs of adjacent pixels.
  void finish(const Call& call, const Range& tiles, const Range& channels, int32_t* sums) const {
    const int64_t stride = variant_.tile_width();
    for (int64_t i = 0; i < tiles.count;) {
      const auto [item, top, left] = tiling_.corner_of(tiles.first + i);
      const int64_t count = std::min(kSide * (tiles.count - i), width_ - left);
      for (int64_t y = 0; y < std::min(kSide, height_ - top); ++y) {
        requantizer_.finish(call, Range{(item * height_ + top + y) * width_ + left, count},
                            channels, sums + kSide * (y * tiles.count + i) * stride, stride);
      }
      i += ceil_div(count, kSide);
    }
  }

  Image input_;
  WinogradTiling tiling_;
  Requantizer requantizer_;
  GemmShape shape_;
  int64_t height_;
  int64_t width_;
  Segment depth_;
  int64_t input_stride_;
  std::vector<uint8_t> padding_;
};

}  // namespace

void add_int8_winograd(Kernels& kernels, const Isa& isa) {
  if (isa.dot_form.input_bytes != 2) return;
  add_tiled_kernels<Int8WinogradJob>(kernels, "int8_winograd_f2", Variant::for_integers(isa));
}

}  // namespace edgewise::cpu
