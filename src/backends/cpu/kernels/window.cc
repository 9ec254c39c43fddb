// Depthwise convolution and pooling: windows that slide over each channel on its own.
#include "backends/cpu/parts/sliding_window.h"
#include "ops/pool.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <Fold F>
class WindowJob final : public Job {
  static constexpr bool kWeighted = F == Fold::kWeighted;

 public:
  struct Problem {
    Image input;
    Image output;
    std::optional<Image> residual;
    std::optional<Vector> bias;
  };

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

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Image> input = Image::channels_last(step.inputs[kInput]);
    const std::optional<Image> output = Image::channels_last(step.output());
    if (!input || !output) return std::nullopt;
    Problem problem{*input, *output};
    if (!kWeighted) return problem;
    const bool adds = step.inputs.size() > kResidual;
    if (adds) problem.residual = Image::channels_last(step.inputs[kResidual]);
    problem.bias = Vector::of(step, kBias);

    if (!problem.bias || adds != problem.residual.has_value() ||
        !same_packing(step.inputs[kWeights], SlidingWindow::packed_weights(variant.isa, step))) {
      return std::nullopt;
    }
    return problem;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, F,
                                 kWeighted ? Epilogue::fused_in(step.op)->operations() : 0);
  }

  WindowJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : micro_(*variant.isa.micro),
        p_(problem),
        sliding_(step, p_.input, SlidingWindow::shape_of(SlidingWindow::window_of(step).x, F)),
        epilogue_(kWeighted ? *Epilogue::fused_in(step.op) : Epilogue{}),
        grid_(Grid::by_rows(p_.output.batch * p_.output.height, p_.output.channels,
                            workload.tasks(), variant.isa.lanes)) {
    if (F == Fold::kSum) list_scales(step.op.get<ops::Pool>());
  }

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range lines = grid_.rows_of(task), channels = grid_.columns_of(task);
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
      args.bias = p_.bias->in(call) + channels.first;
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
      micro_.sliding_window[sliding_.shape()][static_cast<int>(F)](args);
      epilogue_.finish_strided(micro_, args.output, y.width, y.pixel_stride, channels.count);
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

  const Microkernels& micro_;
  Problem p_;
  SlidingWindow sliding_;
  Epilogue epilogue_;
  Grid grid_;
  std::vector<float> row_scales_;
  std::vector<float> column_scales_;
};

}  // namespace

void add_window(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<WindowJob<Fold::kWeighted>>("depthwise", {isa}));
  kernels.push_back(make_kernel<WindowJob<Fold::kSum>>("average_pool", {isa}));
  kernels.push_back(make_kernel<WindowJob<Fold::kMax>>("max_pool", {isa}));
}

}  // namespace edgewise::cpu
