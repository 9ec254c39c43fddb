// Depthwise convolution on bytes. Common windows are computed in floats, which hold their sums
// exactly, and which most processors multiply and add faster than integers.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/requantizer.h"
#include "backends/cpu/parts/ring.h"

namespace edgewise::cpu {
namespace {

using namespace qweighted;

/// What both jobs take.
struct Int8Depthwise {
  struct Problem {
    Image input;
    Requantizer::Results results;
  };

  static bool is_one(const Step& step) {
    return is_quantized_weighted(step, Op::kQConv) && SlidingWindow::is_depthwise(step) &&
           SlidingWindow::suits(step);
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return {weighted_candidate(
        request.step, SlidingWindow::packed_weights(variant.isa, request.step), kResidual)};
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Image> input = Image::channels_last(step.inputs[kInput]);
    const std::optional<Requantizer::Results> results = Requantizer::Results::of(step);
    if (!input || !results ||
        !same_packing(step.inputs[kWeights], SlidingWindow::packed_weights(variant.isa, step))) {
      return std::nullopt;
    }
    return Problem{*input, *results};
  }

  static void finish(const Requantizer& requantizer, const Call& call, const Range& pixels,
                     const Range& channels, int32_t* sums, int64_t stride) {
    for_each_block(pixels, kMaxRows, 1, [&](const Range& part) {
      Requantizer::Pixels places;
      requantizer.find(call, part, places);
      requantizer.finish(call, places, {0, part.count}, channels,
                         sums + (part.first - pixels.first) * stride, stride);
    });
  }
};

class RingDepthwiseJob final : public Job, public Int8Depthwise {
 public:
  static bool computes(const Step& step) {
    return is_one(step) && Ring::suits(step, Fold::kWeighted);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Isa& isa = variant.isa;
    return overlapped(row_cycles(isa, 1, step.inputs[kInput].type.count(), 3) +
                          Ring::cycles(isa, step, Fold::kWeighted, 0) +
                          Requantizer::cycles(isa, step),
                      traffic_cycles(isa, step));
  }

  RingDepthwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                   const Workload& workload)
      : isa_(variant.isa),
        input_(problem.input),
        output_(Image::channels_last(step.output())),
        requantizer_(isa_, step, problem.results),
        padding_(step.op.get<ops::QConvolution>().padding),
        height_(step.output().shape()[2]),
        width_(step.output().shape()[3]),
        taps_(element_count(step.inputs[kWeights].shape().from(3))),
        grid_(Ring::share_out(step, input_.channels, channels_that_fit(step), grain(), workload)),
        ring_(isa_, step, Fold::kWeighted, block_channels(step), ceil_div(kPixelsAtOnce, width_)) {}

  int64_t tasks() const override { return grid_.tasks(); }
  int64_t scratch_bytes() const override {
    return (ring_.floats() + (taps_ + ring_.lines() * width_) * ring_.pitch()) *
           int64_t{sizeof(float)};
  }

  void run(const Call& call, int64_t task) const override {
    for_each_block(grid_.columns_of(task), ring_.pitch(), grain(),
                   [&](const Range& channels) { run_block(call, grid_.rows_of(task), channels); });
  }

 private:
  static constexpr int64_t kPixelsAtOnce = 32;
  static constexpr int64_t kMostChannels = 64;

  void run_block(const Call& call, const Range& all_lines, const Range& channels) const {
    const IntegerMicrokernels& micro = *isa_.integers;
    float* ring = ring_.open(call, padding_);
    float* weights = ring + ring_.floats();
    micro.weights_to_floats({.from = call.operand<int8_t>(kWeights) + channels.first * taps_,
                             .to = weights,
                             .rows = 1,
                             .columns = round_up(channels.count, isa_.lanes) * taps_});
    const auto to_uint8 = ring_.pick(micro.ring_to_uint8);
    std::optional<PlainRequantization> plain;
    if (to_uint8 != nullptr && output_ && channels.count % isa_.lanes == 0) {
      plain = requantizer_.plain(call, channels);
    }
    for_each_image(all_lines, height_, [&](int64_t item, const Range& lines) {
      const auto convert = [&](const Range& rows) {
        for (int64_t y = rows.first; y < rows.end(); ++y) {
          micro.inputs_to_floats(
              {call.operand<uint8_t>(kInput) + input_.at(item, y, 0) + channels.first,
               input_.pixel_stride, ring_.row(ring, y), ring_.pitch(), input_.width,
               channels.count});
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
                    to_uint8(args, *plain);
                  });
    });
  }

  void sum_and_finish(const Call& call, int64_t first_line, const Range& channels,
                      RingArgs& args) const {
    args.bias = reinterpret_cast<const float*>(requantizer_.offsets(call) + channels.first);
    args.gives_integers = true;
    args.output = reinterpret_cast<float*>(call.scratch) + ring_.floats() + taps_ * ring_.pitch();
    args.pixel_stride = ring_.pitch();
    args.line_stride = width_ * ring_.pitch();
    ring_.windows(args);
    finish(requantizer_, call, {first_line * width_, args.lines * width_}, channels,
           reinterpret_cast<int32_t*>(args.output), ring_.pitch());
  }

  int64_t grain() const { return 2 * isa_.lanes; }

  int64_t channels_that_fit(const Step& step) const {
    return std::clamp(Ring::channels_that_fit(step), grain(), kMostChannels) / grain() * grain();
  }

  int64_t block_channels(const Step& step) const {
    const int64_t most = channels_that_fit(step);
    return round_up(Split::at_most(grid_.columns.largest(), most, grain()).largest(), grain());
  }

  const Isa& isa_;
  Image input_;
  std::optional<Image> output_;
  Requantizer requantizer_;
  uint8_t padding_;
  int64_t height_;
  int64_t width_;
  int64_t taps_;
  Grid grid_;
  Ring ring_;
};

/// For any other window, in integers.
class TapwiseDepthwiseJob final : public Job, public Int8Depthwise {
 public:
  static bool computes(const Step& step) {
    return is_one(step) && !Ring::suits(step, Fold::kWeighted);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, Fold::kWeighted, 0) +
           Requantizer::cycles(variant.isa, step);
  }

  TapwiseDepthwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                      const Workload& workload)
      : isa_(variant.isa),
        sliding_(step, problem.input, kTapByTap),
        requantizer_(isa_, step, problem.results),
        padding_(step.op.get<ops::QConvolution>().padding),
        height_(step.output().shape()[2]),
        width_(element_count(step.output().shape().from(3))),
        block_channels_(
            std::max<int64_t>(kBlockSums / round_up(width_, kWindowPixels) / isa_.lanes, 1) *
            isa_.lanes),
        grid_(Grid::by_rows(problem.input.batch * height_, problem.input.channels, workload.tasks(),
                            isa_.lanes)) {}

  int64_t tasks() const override { return grid_.tasks(); }
  int64_t scratch_bytes() const override {
    return round_up(width_, kWindowPixels) * block_channels_ * int64_t{sizeof(int32_t)};
  }

  void run(const Call& call, int64_t task) const override {
    const Range lines = grid_.rows_of(task);
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      for_each_block(grid_.columns_of(task), block_channels_, isa_.lanes,
                     [&](const Range& channels) { run_line(call, line, channels); });
    }
  }

 private:
  /// This many sums stay in the first-level cache.
  static constexpr int64_t kBlockSums = 4096;

  void run_line(const Call& call, int64_t line, const Range& channels) const {
    const SlidingWindow::Row row = sliding_.row(line / height_, line % height_);
    auto* sums = reinterpret_cast<int32_t*>(call.scratch);
    const int64_t stride = round_up(channels.count, isa_.lanes);
    isa_.integers->sliding_window({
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
    finish(requantizer_, call, {line * width_, width_}, channels, sums, stride);
  }

  const Isa& isa_;
  SlidingWindow sliding_;
  Requantizer requantizer_;
  uint8_t padding_;
  int64_t height_;
  int64_t width_;
  int64_t block_channels_;
  Grid grid_;
};

}  // namespace

void add_int8_depthwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<RingDepthwiseJob>("int8_depthwise", {isa}));
  kernels.push_back(make_kernel<TapwiseDepthwiseJob>("int8_depthwise_by_taps", {isa}));
}

}  // namespace edgewise::cpu
