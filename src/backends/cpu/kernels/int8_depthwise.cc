// Depthwise convolution in int8.
#include "backends/cpu/parts/int8_rings.h"
#include "backends/cpu/parts/requantizer.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// What both kernels have in common. Tasks take lines of the output, and channels.
class Int8DepthwiseJob : public GridJob {
 public:
  struct Problem {
    Image input;
    Requantizer::Results results;
  };

  static bool computes(const Step& step) {
    return is_weighted(step, Op::kQConv) && SlidingWindow::is_depthwise(step) &&
           SlidingWindow::suits(step);
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return {weighted_candidate(
        request.step, SlidingWindow::packed_weights(variant.isa, request.step), kResidual)};
  }

  static Problem read(StepReader& in) {
    in.expect_packing(kWeights, SlidingWindow::packed_weights(in.variant.isa, in.step));
    return {in.input(kInput, Image::channels_last), Requantizer::Results::read(in)};
  }

 protected:
  Int8DepthwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                   const Grid& grid = {})
      : GridJob(variant, grid),
        input_(problem.input),
        requantizer_(variant.isa, step, problem.results),
        padding_(step.op.get<ops::QConvolution>().padding),
        height_(step.output().shape()[2]),
        width_(element_count(step.output().shape().from(3))) {}

  Image input_;
  Requantizer requantizer_;
  uint8_t padding_;
  int64_t height_;
  int64_t width_;
};

/// For common windows, in one of the forms of int8_rings.h.
template <typename Windows>
class RingDepthwiseJob final : public Int8DepthwiseJob {
 public:
  static bool computes(const Step& step) {
    return Int8DepthwiseJob::computes(step) && Ring::suits(step, Fold::kWeighted);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Isa& isa = variant.isa;
    return overlapped(Windows::cycles(isa, step) + Requantizer::cycles(isa, step),
                      traffic_cycles(isa, step));
  }

  RingDepthwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                   const Workload& workload)
      : Int8DepthwiseJob(
            variant, step, problem,
            Ring::share_out(step, problem.input.channels, channels_that_fit(variant.isa, step),
                            grain(variant.isa), workload)),
        output_(Image::channels_last(step.output())),
        taps_(Window2d(step).taps()),
        windows_(isa(), step, input_, padding_),
        ring_(isa(), step, Fold::kWeighted, block_channels(step), ceil_div(kPixelsAtOnce, width_),
              windows_.padding()) {
    scratch_bytes_ = ring_.bytes() +
                     bytes_of((windows_.weight_floats() + ring_.lines() * width_) * ring_.pitch());
  }

  void compute(const Call& call, const Range& lines, const Range& channels) const override {
    for_each_block(channels, ring_.pitch(), grain(isa()),
                   [&](const Range& block) { run_block(call, lines, block); });
  }

 private:
  static constexpr int64_t kPixelsAtOnce = 32;
  static constexpr int64_t kMostChannels = 64;

  void run_block(const Call& call, const Range& all_lines, const Range& channels) const {
    float* weights = call.scratch.at(ring_.bytes());
    const std::span offsets(requantizer_.offsets(call) + channels.first, channels.count);
    windows_.convert_weights(weights, call.operand<int8_t>(kWeights) + channels.first * taps_,
                             offsets.data(), channels.count);
    std::optional<PlainRequantization> plain;
    if (output_ && Windows::takes(offsets)) plain = requantizer_.plain(call, channels);
    for_each_image(all_lines, height_, [&](int64_t item, const Range& lines) {
      const auto convert = [&](const Range& rows) {
        for (int64_t y = rows.first; y < rows.end(); ++y) {
          const uint8_t* row = call.operand<uint8_t>(kInput) + input_.at(item, y, 0);
          windows_.convert_row(call, ring_, y, row + channels.first, channels.count);
        }
      };
      ring_.slide(call, item * input_.channels + channels.first, lines, convert,
                  [&](const Range& part, RingArgs& args) {
                    args.weights = weights;
                    args.channels = channels.count;
                    if (!plain)
                      return sum_and_finish(call, item * height_ + part.first, channels, args);
                    plain->output =
                        call.output<uint8_t>() + output_->at(item, part.first, 0) + channels.first;
                    args.pixel_stride = output_->pixel_stride;
                    args.line_stride = output_->row_stride;
                    windows_.to_uint8(ring_, args, *plain);
                  });
    });
  }

  void sum_and_finish(const Call& call, int64_t first_line, const Range& channels,
                      RingArgs& args) const {
    args.output = call.scratch.at(ring_.bytes()) + windows_.weight_floats() * ring_.pitch();
    args.pixel_stride = ring_.pitch();
    args.line_stride = width_ * ring_.pitch();
    windows_.to_sums(ring_, args, requantizer_.offsets(call) + channels.first);
    requantizer_.finish(call, {first_line * width_, args.lines * width_}, channels,
                        reinterpret_cast<int32_t*>(args.output), ring_.pitch());
  }

  static int64_t grain(const Isa& isa) { return std::max(2 * isa.lanes, 16); }

  static int64_t channels_that_fit(const Isa& isa, const Step& step) {
    return std::clamp(Ring::channels_that_fit(step), grain(isa), kMostChannels) / grain(isa) *
           grain(isa);
  }

  int64_t block_channels(const Step& step) const {
    const int64_t most = channels_that_fit(isa(), step);
    return round_up(Split::at_most(grid_.columns.largest(), most, grain(isa())).largest(),
                    grain(isa()));
  }

  std::optional<Image> output_;
  int64_t taps_;
  Windows windows_;
  Ring ring_;
};

/// For any other window, in integers.
class TapwiseDepthwiseJob final : public Int8DepthwiseJob {
 public:
  static bool computes(const Step& step) {
    return Int8DepthwiseJob::computes(step) && !Ring::suits(step, Fold::kWeighted);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, Fold::kWeighted, 0) +
           Requantizer::cycles(variant.isa, step);
  }

  TapwiseDepthwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                      const Workload& workload)
      : Int8DepthwiseJob(variant, step, problem), sliding_(step, input_, kTapByTap) {
    const int64_t lanes = isa().lanes;
    block_channels_ =
        std::max<int64_t>(kBlockSums / round_up(width_, kWindowPixels) / lanes, 1) * lanes;
    grid_ = Grid::by_rows(input_.batch * height_, input_.channels, workload.tasks(), lanes);
    scratch_bytes_ = bytes_of<int32_t>(round_up(width_, kWindowPixels) * block_channels_);
  }

  void compute(const Call& call, const Range& lines, const Range& channels) const override {
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      for_each_block(channels, block_channels_, isa().lanes,
                     [&](const Range& block) { run_line(call, line, block); });
    }
  }

 private:
  /// This many sums stay in the first-level cache.
  static constexpr int64_t kBlockSums = 4096;

  void run_line(const Call& call, int64_t line, const Range& channels) const {
    const SlidingWindow::Row row = sliding_.row(line / height_, line % height_);
    auto* sums = call.scratch.at<int32_t>();
    const int64_t stride = round_up(channels.count, isa().lanes);
    integers().sliding_window({
        .input = call.operand<uint8_t>(kInput),
        .input_offset = row.input_offset + channels.first,
        .column_stride = sliding_.column_stride(),
        .runs = sliding_.runs().data(),
        .run_count = std::ssize(sliding_.runs()),
        .first_inside = row.runs_inside.first,
        .end_inside = row.runs_inside.end(),
        .padding = padding_,
        .weights = call.operand<int8_t>(kWeights) + channels.first * sliding_.taps(),
        .taps = sliding_.taps(),
        .offsets = requantizer_.offsets(call) + channels.first,
        .sums = sums,
        .sums_stride = stride,
        .pixels = width_,
        .channels = channels.count,
    });
    requantizer_.finish(call, {line * width_, width_}, channels, sums, stride);
  }

  SlidingWindow sliding_;
  int64_t block_channels_;
};

}  // namespace

void add_int8_depthwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(isa.dot_form.input_bytes == 1
                        ? make_kernel<RingDepthwiseJob<QuadWindows>>("int8_depthwise", {isa})
                        : make_kernel<RingDepthwiseJob<FloatWindows>>("int8_depthwise", {isa}));
  kernels.push_back(make_kernel<TapwiseDepthwiseJob>("int8_depthwise_by_taps", {isa}));
}

}  // namespace edgewise::cpu
