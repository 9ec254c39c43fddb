// Winograd convolution, for 3x3 windows of stride 1.
//
// A block of tiles is transformed into scratch. Then, panel by panel, each position's GEMM is
// computed and transformed back while they are still in cache. A tile whose inputs do not suit
// that is convolved directly.
#include "backends/cpu/parts/winograd.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

constexpr int64_t kMaxTiles = 64;
constexpr int64_t kMaxSide = 2 * kWinogradSizes;
constexpr int64_t kWindowTaps = 9;
/// Floats between the matrices of two positions, which keeps them in different cache sets.
constexpr int64_t kSkew = 16;

Operand transformed_weights(const Variant& variant, const Step& step) {
  return packed_in_panels(variant, step.inputs[kWeights], {variant.side + 2, variant.side + 2});
}

bool has_heavy_weights(const Variant& variant, const Step& step) {
  return step.inputs[kWeights].stored_bytes() > 2 * variant.isa.cache_bytes;
}

/// Small blocks stay in cache, but every block reads all the weights.
int64_t tiles_per_block(const Variant& variant, const Step& step) {
  return tuned_block(step, has_heavy_weights(variant, step) ? kMaxTiles : 24, variant.tile_height(),
                     kMaxTiles);
}

/// Some tiles of a block, as the rows of a GEMM.
struct TileRows {
  void add(const float* input, float* sum) {
    inputs[count] = input;
    sums[count++] = sum;
  }

  int64_t count = 0;
  std::array<const float*, kMaxTiles> inputs;
  std::array<float*, kMaxTiles> sums;
};

using InputPixels = std::array<const float*, (kMaxSide + 2) * (kMaxSide + 2)>;

class WinogradJob final : public GridJob {
 public:
  using Problem = ImageOperands;

  static bool computes(const Step& step) {
    return is_weighted(step, Op::kConv) && WinogradTiling::suits(step) &&
           !step.op.get<ops::Convolution>().direct;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    Candidate candidate =
        weighted_candidate(request.step, transformed_weights(variant, request.step));
    candidate.transform = [variant](const Tensor& weights, std::byte* packed) {
      transform_winograd_weights(weights, variant.side, variant.tile_width(),
                                 reinterpret_cast<float*>(packed));
    };
    return {candidate};
  }

  static Problem read(StepReader& in) {
    return Problem::of_conv(in, transformed_weights(in.variant, in.step));
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Isa& isa = variant.isa;
    const int64_t side = variant.side, positions = (side + 2) * (side + 2);
    const int64_t inputs = problem.input.channels, outputs = problem.output.channels;
    const int64_t tiles = WinogradTiling(step, side).count();
    const Split blocks = Split::at_most(tiles, tiles_per_block(variant, step));
    const auto gemms = static_cast<double>(blocks.parts() * positions);
    const double multiply =
        gemms * gemm_cycles(variant, ceil_div(tiles, blocks.parts()), inputs, outputs);
    const auto per_position = static_cast<double>(8 + side);
    const double transform =
        row_cycles(isa, tiles * positions, inputs, per_position) +
        row_cycles(isa, tiles * positions, outputs, per_position) +
        row_cycles(isa, tiles * side * side, outputs, Epilogue::fused_in(step.op)->operations());
    const int64_t bytes = step.inputs[kWeights].stored_bytes();
    return overlapped(multiply, weight_cycles(isa, step, bytes, blocks.parts())) +
           overlapped(transform, traffic_cycles(isa, step));
  }

  WinogradJob(const Variant& variant, const Step& step, const Problem& problem,
              const Workload& workload)
      : GridJob(variant, share_out(variant, step, workload)),
        p_(problem),
        tiling_(step, variant.side),
        epilogue_(*Epilogue::fused_in(step.op)),
        keeps_flat_(step.op.get<ops::Convolution>().keeps_flat),
        side_(variant.side),
        positions_((side_ + 2) * (side_ + 2)),
        gemm_(variant, p_.output.channels, {{0, p_.input.channels}}),
        last_tap_(variant, p_.output.channels, {{0, p_.input.channels}}, epilogue_),
        input_pitch_(round_up(p_.input.channels, variant.isa.lanes)),
        input_stride_(grid_.rows.largest() * input_pitch_ + kSkew),
        sum_stride_(grid_.rows.largest() * variant.tile_width() + kSkew),
        zeros_(p_.input.channels) {
    const int64_t floats = positions_ * (input_stride_ + sum_stride_) + outside_floats() +
                           kWindowTaps * gemm_.panel_floats();
    scratch_bytes_ = bytes_of(floats) + kMaxTiles * int64_t{sizeof(bool)};
  }

  void compute(const Call& call, const Range& tiles, const Range& panels) const override {
    const auto [inputs, sums, outside, taps, is_direct] = divide(call.scratch);

    // The last row of positions serves only the last row of outputs, which a tile at the edge may
    // lack. So it is with columns. The index here is [in the last row][in the last column].
    TileRows needed[2][2];
    std::array<float*, kMaxTiles * kMaxSide * kMaxSide> pixels;
    std::array<const float*, kMaxTiles * kMaxSide * kMaxSide> residuals;
    const int64_t area = side_ * side_;
    const bool transforms = call.scratch.lacks(Scratch::kInputs, tiles.first);
    for (int64_t i = 0; i < tiles.count; ++i) {
      const int64_t tile = tiles.first + i;
      const WinogradTiling::Corner corner = tiling_.corner_of(tile);
      if (transforms)
        is_direct[i] = !transform_input(call, tile, corner, inputs + i * input_pitch_);
      tiling_.point_at_outputs(p_.output, call.output(), tile, outside, &pixels[i * area]);
      if (p_.residual) {
        tiling_.point_at_outputs<const float>(*p_.residual, call.operand(kResidual), tile, outside,
                                              &residuals[i * area]);
      }
      if (is_direct[i]) continue;
      const bool has_last_row = corner.y + side_ <= p_.output.height;
      const bool has_last_column = corner.x + side_ <= p_.output.width;
      float* own_sums = sums + i * variant_.tile_width();
      for (int y = 0; y <= int{has_last_row}; ++y) {
        for (int x = 0; x <= int{has_last_column}; ++x) {
          needed[y][x].add(inputs + i * input_pitch_, own_sums);
        }
      }
      if (transforms && !(has_last_row && has_last_column)) clear_last_positions(own_sums);
    }

    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      multiply(call, panel, needed);
      if (needed[0][0].count < tiles.count) {
        recover_winograd_weights(weights(call, panel), variant_.side, gemm_.panel_floats(), taps);
      }
      const Range columns = gemm_.columns_of(panel);
      for (int64_t i = 0; i < tiles.count; ++i) {
        const float* const* addends = p_.residual ? &residuals[i * area] : nullptr;
        if (is_direct[i]) {
          convolve_directly(call, tiles.first + i, panel, taps, addends, &pixels[i * area]);
          continue;
        }
        micro().winograd_output[side_ / 2 - 1](
            {sums + i * variant_.tile_width(), sum_stride_, p_.bias.in(call) + columns.first,
             addends, &pixels[i * area], columns.first, columns.count, epilogue_.clamp()});
        epilogue_.finish(micro(), &pixels[i * area], area, columns.first, columns.count);
      }
    }
  }

 private:
  struct ScratchParts {
    float* inputs;
    float* sums;
    float* outside;   ///< Takes what falls outside the image.
    float* taps;      ///< A panel of plain weights.
    bool* is_direct;  ///< For each tile of the block.
  };

  static Grid share_out(const Variant& variant, const Step& step, const Workload& workload) {
    return WinogradTiling(step, variant.side)
        .share_out(tiles_per_block(variant, step), GemmShape(variant, step).panels(),
                   has_heavy_weights(variant, step) != step.hints.other_split, workload);
  }

  int64_t outside_floats() const { return round_up(p_.output.channels, isa().lanes); }

  ScratchParts divide(const Scratch& scratch) const {
    float* inputs = scratch.at();
    float* sums = inputs + positions_ * input_stride_;
    float* outside = sums + positions_ * sum_stride_;
    float* taps = outside + outside_floats();
    return {inputs, sums, outside, taps,
            reinterpret_cast<bool*>(taps + kWindowTaps * gemm_.panel_floats())};
  }

  const float* weights(const Call& call, int64_t panel) const {
    return call.operand(kWeights) + panel * positions_ * gemm_.panel_floats();
  }

  void multiply(const Call& call, int64_t panel, const TileRows (&needed)[2][2]) const {
    const float* transformed = weights(call, panel);
    const int64_t last = side_ + 1;
    for (int64_t y = 0, position = 0; y <= last; ++y) {
      for (int64_t x = 0; x <= last; ++x, ++position) {
        const TileRows& rows = needed[y == last][x == last];
        if (rows.count == 0) continue;
        gemm_.run({.rows = rows.count,
                   .a = rows.inputs.data(),
                   .a_offset = position * input_stride_,
                   .b = transformed + position * gemm_.panel_floats(),
                   .c = rows.sums.data(),
                   .c_offset = position * sum_stride_},
                  panel);
      }
    }
  }

  /// Sums that are skipped still go through the output transform, which subnormals would slow.
  void clear_last_positions(float* sums) const {
    const int64_t last = side_ + 1;
    for (int64_t i = 0; i <= last; ++i) {
      for (const int64_t position : {last * (last + 1) + i, i * (last + 1) + last}) {
        std::fill_n(sums + position * sum_stride_, variant_.tile_width(), 0.0F);
      }
    }
  }

  void point_at_inputs(const Call& call, int64_t tile, InputPixels& pixels) const {
    tiling_.point_at_inputs(p_.input, call.operand<const float>(kInput), tile, zeros_.data(),
                            pixels.data());
  }

  /// False if the tile has to be convolved directly.
  bool transform_input(const Call& call, int64_t tile, const WinogradTiling::Corner& corner,
                       float* to) const {
    InputPixels pixels;
    point_at_inputs(call, tile, pixels);
    float energy = 0;
    micro().winograd_input[side_ / 2 - 1](
        {pixels.data(), p_.input.channels, to, input_stride_, &energy});
    const WinogradTile inputs{pixels.data(),
                              side_,
                              p_.input.channels,
                              std::min(side_, p_.output.height - corner.y),
                              std::min(side_, p_.output.width - corner.x),
                              energy};
    return suits_winograd(micro(), inputs) && !(keeps_flat_ && is_flat(inputs));
  }

  /// Adds up the products of the window's taps, one after the other.
  void convolve_directly(const Call& call, int64_t tile, int64_t panel, const float* taps,
                         const float* const* addends, float* const* outputs) const {
    InputPixels pixels, rows;
    point_at_inputs(call, tile, pixels);
    const int64_t first_column = gemm_.columns_of(panel).first;
    for (int64_t tap = 0; tap < kWindowTaps; ++tap) {
      for (int64_t y = 0; y < side_; ++y) {
        std::copy_n(&pixels[(y + tap / 3) * (side_ + 2) + tap % 3], side_, &rows[y * side_]);
      }
      const PanelGemm& gemm = tap == kWindowTaps - 1 ? last_tap_ : gemm_;
      gemm.run({.rows = side_ * side_,
                .a = rows.data(),
                .b = taps + tap * gemm_.panel_floats(),
                .bias = tap == 0 ? p_.bias.in(call) + first_column : nullptr,
                .addend = tap == 0 ? addends : outputs,
                .c = outputs,
                .c_offset = first_column},
               panel);
    }
  }

  Problem p_;
  WinogradTiling tiling_;
  Epilogue epilogue_;
  bool keeps_flat_;
  int64_t side_;
  int64_t positions_;
  PanelGemm gemm_;
  PanelGemm last_tap_;  ///< Of a direct convolution. It applies the activation.
  int64_t input_pitch_;
  int64_t input_stride_;
  int64_t sum_stride_;
  std::vector<float> zeros_;
};

}  // namespace

void add_winograd(Kernels& kernels, const Isa& isa) {
  for (int side = 2; side <= kMaxSide; side += 2) {
    add_tiled_kernels<WinogradJob>(kernels, fmt::format("winograd_f{}", side),
                                   {.isa = isa, .side = side});
  }
}

}  // namespace edgewise::cpu
