// Depthwise convolution and pooling: windows that slide over each channel on its own.
#include "backends/cpu/parts/sliding_window.h"
#include "ops/pool.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <Fold F>
class WindowJob final : public GridJob {
  static constexpr bool kWeighted = F == Fold::kWeighted;

 public:
  using Problem = ImageOperands;

  static bool computes(const Step& step) {
    const bool matches = kWeighted
                             ? is_weighted(step, Op::kConv) && SlidingWindow::is_depthwise(step)
                             : step.op == (F == Fold::kMax ? Op::kMaxPool : Op::kAveragePool) &&
                                   is_plain_float(step);
    return matches && SlidingWindow::suits(step);
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const Step& step = request.step;
    if (!kWeighted) return {{with_channels_last(step)}};
    return {weighted_candidate(step, SlidingWindow::packed_weights(variant.isa, step))};
  }

  static Problem read(StepReader& in) {
    return kWeighted ? Problem::of_conv(in, SlidingWindow::packed_weights(in.variant.isa, in.step))
                     : Problem::of_pool(in);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, F, Epilogue::fused_in(step.op)->operations());
  }

  WindowJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant),
        p_(problem),
        sliding_(step, p_.input, SlidingWindow::shape_of(Window2d(step).x, F)),
        epilogue_(*Epilogue::fused_in(step.op)) {
    grid_ = Grid::by_rows(p_.output.batch * p_.output.height, p_.output.channels, workload.tasks(),
                          isa().lanes);
    if (F == Fold::kSum) list_scales(step.op.get<ops::Pool>());
  }

  void compute(const Call& call, const Range& lines, const Range& channels) const override {
    const Image& y = p_.output;
    WindowArgs args{.input = call.operand(kInput),
                    .column_stride = sliding_.column_stride(),
                    .taps = sliding_.taps(),
                    .column_scales = column_scales_.data(),
                    .output_stride = y.pixel_stride,
                    .pixels = y.width,
                    .channels = channels.count,
                    .clamp = epilogue_.clamp()};
    if (kWeighted) {
      args.weights = call.operand(kWeights) + channels.first * args.taps;
      args.bias = p_.bias.in(call) + channels.first;
    }
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      const int64_t item = line / y.height, row = line % y.height;
      const auto [input_offset, inside] = sliding_.row(item, row);
      args.input_offset = input_offset + channels.first;
      args.runs = sliding_.runs().data() + inside.first;
      args.run_count = inside.count;
      args.output = call.output() + y.at(item, row, 0) + channels.first;
      if (F == Fold::kSum) args.row_scale = row_scales_[row];
      if (p_.residual) {
        args.addend = call.operand(kResidual) + p_.residual->at(item, row, 0) + channels.first;
        args.addend_stride = p_.residual->pixel_stride;
      }
      micro().sliding_window[sliding_.shape()][static_cast<int>(F)](args);
      epilogue_.finish_strided(micro(), args.output, y.width, y.pixel_stride, channels.count);
    }
  }

 private:
  void list_scales(const ops::Pool& pool) {
    const Window window = pool.window();
    const auto scale = [&](size_t axis, int64_t output, int64_t size) {
      return axis < window.size()
                 ? 1 / static_cast<float>(pool.counted_taps(window[axis], output, size))
                 : 1;
    };
    for (int64_t y = 0; y < p_.output.height; ++y)
      row_scales_.push_back(scale(0, y, p_.input.height));
    for (int64_t x = 0; x < p_.output.width; ++x)
      column_scales_.push_back(scale(1, x, p_.input.width));
  }

  Problem p_;
  SlidingWindow sliding_;
  Epilogue epilogue_;
  std::vector<float> row_scales_;
  std::vector<float> column_scales_;
};

class Int8MaxPoolJob final : public GridJob {
 public:
  using Problem = ImageOperands;

  static bool computes(const Step& step) {
    return step.op == Op::kMaxPool && step.output().type.dtype == DType::kUint8 &&
           has_elements(step) && SlidingWindow::suits(step) && Window2d(step).taps() <= kMaxRows;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{with_channels_last(request.step)}};
  }

  static Problem read(StepReader& in) { return Problem::of_pool(in); }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, Fold::kMax, 0) / 2;
  }

  Int8MaxPoolJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : GridJob(variant, {Split(problem.output.batch * problem.output.height, workload.tasks())}),
        p_(problem),
        window_(step) {}

  void compute(const Call& call, const Range& lines, const Range& /*columns*/) const override {
    const Image &in = p_.input, &out = p_.output;
    RowTable<const uint8_t> rows, pixels;
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      const int64_t item = line / out.height, y = line % out.height;
      int64_t height = 0;
      for (int64_t tap = 0; tap < window_.y.size; ++tap) {
        const int64_t row = window_.y.source(y, tap);
        if (row >= 0 && row < in.height)
          rows[height++] = call.operand<uint8_t>(0) + in.at(item, row, 0);
      }
      for (int64_t x = 0; x < out.width; ++x) {
        int64_t count = 0;
        for (int64_t tap = 0; tap < window_.x.size; ++tap) {
          const int64_t column = window_.x.source(x, tap);
          if (column < 0 || column >= in.width) continue;
          for (int64_t i = 0; i < height; ++i) pixels[count++] = rows[i] + column * in.pixel_stride;
        }
        integers().max_of_rows(call.output<uint8_t>() + out.at(item, y, x), pixels.data(), count,
                               out.channels);
      }
    }
  }

 private:
  Problem p_;
  Window2d window_;
};

}  // namespace

void add_window(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<WindowJob<Fold::kWeighted>>("depthwise", {isa}));
  kernels.push_back(make_kernel<WindowJob<Fold::kSum>>("average_pool", {isa}));
  kernels.push_back(make_kernel<WindowJob<Fold::kMax>>("max_pool", {isa}));
  kernels.push_back(make_kernel<Int8MaxPoolJob>("int8_max_pool", {isa}));
}

}  // namespace edgewise::cpu
