// Winograd convolution, for 3x3 windows of stride 1.
//
// A block of tiles is transformed into scratch. Then, panel by panel, each position's products are
// taken and transformed back while they are still in cache.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/weighted.h"
#include "backends/cpu/parts/winograd_weights.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

constexpr int64_t kMaxTiles = 64;
constexpr int64_t kMaxSide = 2 * kWinogradSizes;
/// Floats between the matrices of two positions, which keeps them in different cache sets.
constexpr int64_t kSkew = 16;

Operand transformed_weights(const Variant& variant, const Step& step) {
  return packed_in_panels(variant, step.inputs[kWeights], {variant.side + 2, variant.side + 2});
}

int64_t count_tiles(const Image& output, int64_t side) {
  return output.batch * ceil_div(output.height, side) * ceil_div(output.width, side);
}

/// Small blocks stay in cache, but every block reads all the weights.
int64_t tiles_per_block(const Variant& variant, const Step& step) {
  const bool heavy = step.inputs[kWeights].stored_bytes() > 2 * variant.isa.cache_bytes;
  return (heavy ? kMaxTiles : 24) / variant.tile_height() * variant.tile_height();
}

class WinogradJob final : public Job {
 public:
  struct Problem {
    Image input;
    Image output;
    std::optional<Image> residual;
    Vector bias;
  };

  static bool computes(const Step& step) {
    if (!is_weighted(step, "Conv") || step.output().type.rank() != 4) return false;
    const auto fits = [](const Slide& s) {
      return s.size == 3 && s.stride == 1 && s.dilation == 1;
    };
    const Slides slides(step);
    return step.inputs[kWeights].shape()[0] == 1 && fits(slides.y) && fits(slides.x);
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

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const bool adds = step.inputs.size() > kResidual;
    const std::optional<Image> input = Image::channels_last(step.inputs[kInput]);
    const std::optional<Image> output = Image::channels_last(step.output());
    const std::optional<Image> residual =
        adds ? Image::channels_last(step.inputs[kResidual]) : std::nullopt;
    const std::optional<Vector> bias = Vector::of(step, kBias);
    if (!input || !output || !bias || adds != residual.has_value() ||
        !same_packing(step.inputs[kWeights], transformed_weights(variant, step))) {
      return std::nullopt;
    }
    return Problem{*input, *output, residual, *bias};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Isa& isa = variant.isa;
    const int64_t side = variant.side, positions = (side + 2) * (side + 2);
    const int64_t inputs = problem.input.channels, outputs = problem.output.channels;
    const int64_t tiles = count_tiles(problem.output, side);
    const Split blocks = Split::at_most(tiles, tiles_per_block(variant, step));
    const auto products = static_cast<double>(blocks.parts() * positions);
    const double multiply =
        products * product_cycles(variant, ceil_div(tiles, blocks.parts()), inputs, outputs);
    const auto per_position = static_cast<double>(8 + side);
    const double transform = row_cycles(isa, tiles * positions, inputs, per_position) +
                             row_cycles(isa, tiles * positions, outputs, per_position) +
                             row_cycles(isa, tiles * side * side, outputs,
                                        Epilogue::fused_in(step.attributes)->operations());
    const int64_t bytes = step.inputs[kWeights].stored_bytes();
    return overlapped(multiply, weight_cycles(isa, step, bytes, blocks.parts())) +
           overlapped(transform, traffic_cycles(isa, step));
  }

  WinogradJob(const Variant& variant, const Step& step, const Problem& problem,
              const Workload& workload)
      : variant_(variant),
        p_(problem),
        slides_(step),
        epilogue_(*Epilogue::fused_in(step.attributes)),
        side_(variant.side),
        positions_((side_ + 2) * (side_ + 2)),
        tiles_across_(ceil_div(p_.output.width, side_)),
        tiles_down_(ceil_div(p_.output.height, side_)),
        product_(variant, p_.output.channels, {{0, p_.input.channels}}),
        grid_(share_out(step, workload)),
        input_pitch_(round_up(p_.input.channels, variant.isa.lanes)),
        input_stride_(grid_.rows.largest() * input_pitch_ + kSkew),
        sum_stride_(grid_.rows.largest() * variant.tile_width() + kSkew),
        zeros_(p_.input.channels) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    return (positions_ * (input_stride_ + sum_stride_) + p_.output.channels) *
           int64_t{sizeof(float)};
  }

  void run(const Call& call, int64_t task) const override {
    const Range tiles = grid_.rows_of(task), panels = grid_.columns_of(task);
    auto* inputs = reinterpret_cast<float*>(call.scratch);
    float* sums = inputs + positions_ * input_stride_;
    float* outside = sums + positions_ * sum_stride_;  // Takes what falls outside the image.

    std::array<const float*, kMaxTiles> input_rows;
    std::array<float*, kMaxTiles> sum_rows;
    std::array<float*, kMaxTiles * kMaxSide * kMaxSide> pixels;
    std::array<const float*, kMaxTiles * kMaxSide * kMaxSide> residuals;
    const int64_t area = side_ * side_;
    for (int64_t i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      transform_input(call, corner, inputs + i * input_pitch_);
      input_rows[i] = inputs + i * input_pitch_;
      sum_rows[i] = sums + i * variant_.tile_width();
      point(p_.output, call.output(), corner, side_, outside, &pixels[i * area]);
      if (p_.residual) {
        point<const float>(*p_.residual, call.operand(kResidual), corner, side_, outside,
                           &residuals[i * area]);
      }
    }

    const Microkernels& micro = *variant_.isa.micro;
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      const float* weights = call.operand(kWeights) + panel * positions_ * product_.panel_floats();
      for (int64_t position = 0; position < positions_; ++position) {
        product_.run({.rows = tiles.count,
                      .a = input_rows.data(),
                      .a_offset = position * input_stride_,
                      .b = weights + position * product_.panel_floats(),
                      .c = sum_rows.data(),
                      .c_offset = position * sum_stride_},
                     panel);
      }
      const Range columns = product_.columns_of(panel);
      for (int64_t i = 0; i < tiles.count; ++i) {
        micro.winograd_output[side_ / 2 - 1](
            {sum_rows[i], sum_stride_, p_.bias.in(call) + columns.first,
             p_.residual ? &residuals[i * area] : nullptr, &pixels[i * area], columns.first,
             columns.count, epilogue_.clamp()});
        epilogue_.finish(micro, &pixels[i * area], area, columns.first, columns.count);
      }
    }
  }

 private:
  struct Corner {
    int64_t item, y, x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * side_, tile % tiles_across_ * side_};
  }

  /// Lists the pixels of a square, with `outside` for those that the image lacks.
  template <typename T>
  static void point(const Image& image, T* data, const Corner& corner, int64_t side, T* outside,
                    T** table) {
    for (int64_t y = corner.y; y < corner.y + side; ++y) {
      for (int64_t x = corner.x; x < corner.x + side; ++x) {
        const bool inside = y >= 0 && y < image.height && x >= 0 && x < image.width;
        *table++ = inside ? data + image.at(corner.item, y, x) : outside;
      }
    }
  }

  void transform_input(const Call& call, const Corner& corner, float* to) const {
    std::array<const float*, (kMaxSide + 2) * (kMaxSide + 2)> pixels;
    const Corner source{corner.item, slides_.y.source(corner.y, 0), slides_.x.source(corner.x, 0)};
    point<const float>(p_.input, call.operand(kInput), source, side_ + 2, zeros_.data(),
                       pixels.data());
    variant_.isa.micro->winograd_input[side_ / 2 - 1](
        {pixels.data(), p_.input.channels, to, input_stride_});
  }

  Grid share_out(const Step& step, const Workload& workload) const {
    const int64_t tiles = count_tiles(p_.output, side_), threads = workload.tasks(1);
    const int64_t blocks = ceil_div(tiles, tiles_per_block(variant_, step));
    // Sharing out the panels repeats the input transform, which is cheap beside heavy weights.
    const bool heavy = step.inputs[kWeights].stored_bytes() > 2 * variant_.isa.cache_bytes;
    if ((heavy || blocks < threads) && product_.panels() >= threads) {
      return {Split(tiles, blocks), Split(product_.panels(), threads), true};
    }
    return {Split(tiles, round_up(blocks, threads)), Split(product_.panels(), 1)};
  }

  Variant variant_;
  Problem p_;
  Slides slides_;
  Epilogue epilogue_;
  int64_t side_;
  int64_t positions_;
  int64_t tiles_across_;
  int64_t tiles_down_;
  PanelProduct product_;
  Grid grid_;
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
