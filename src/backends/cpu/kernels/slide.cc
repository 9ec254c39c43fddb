// Depthwise convolution and pooling: windows that slide over each channel on its own.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/weighted.h"
#include "ops/pool.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

/// Larger windows than this go to other kernels, which need no table of taps.
constexpr int64_t kMaxTaps = 1 << 16;

Slides slides_of(const Step& step) {
  return step.op == "Conv" ? Slides(step) : Slides(Pool(step.attributes).window);
}

/// The index in kSlideShapes of the microkernel for a window.
int shape_index(const Slide& x, Fold fold) {
  for (int i = 0; i < kSlideShapeCount - 1; ++i) {
    const SlideShape shape = kSlideShapes[i];
    if (x.size == shape.taps && x.stride == shape.stride && x.dilation == 1 &&
        has_slide(shape, fold)) {
      return i;
    }
  }
  return kSlideShapeCount - 1;
}

/// As [vector of channels][tap][lane].
Operand packed_weights(const Isa& isa, Operand weights) {
  Shape packed = weights.shape();
  packed[0] = round_up(packed[0], isa.lanes);
  weights.layout =
      Layout::ordered({packed[0] / isa.lanes, isa.lanes, element_count(packed.from(3))}, {0, 2, 1});
  weights.packed_shape = packed;
  return weights;
}

template <Fold F>
class SlideJob final : public Job {
  static constexpr bool kWeighted = F == Fold::kWeighted;

 public:
  struct Problem {
    Image input;
    Image output;
    std::optional<Image> residual;
    std::optional<Vector> bias;
  };

  static bool computes(const Step& step) {
    const bool matches =
        kWeighted
            ? is_weighted(step, "Conv") && step.inputs[kWeights].shape()[1] == 1 &&
                  step.inputs[kWeights].shape()[2] == 1
            : step.op == (F == Fold::kMax ? "MaxPool" : "AveragePool") && is_plain_float(step);
    if (!matches || !is_image(step.output())) return false;
    const Slides slides = slides_of(step);
    return slides.y.size <= kMaxTaps / slides.x.size;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const Step& step = request.step;
    if (!kWeighted) return {{with_channels_last(step)}};
    return {weighted_candidate(step, packed_weights(variant.isa, step.inputs[kWeights]))};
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
    const Operand& weights = step.inputs[kWeights];
    if (!problem.bias || adds != problem.residual.has_value() ||
        !same_packing(weights, packed_weights(variant.isa, weights))) {
      return std::nullopt;
    }
    return problem;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Slides slides = slides_of(step);
    const Image& y = problem.output;
    const bool tap_by_tap = shape_index(slides.x, F) == kSlideShapeCount - 1;
    const double operations =
        static_cast<double>(slides.y.size * slides.x.size) * (tap_by_tap ? 2 : 1.3) + 4 +
        Epilogue::fused_in(step.attributes).value_or(Epilogue{}).operations();
    const int64_t pixels = y.batch * y.height * round_up(y.width, kSlidePixels);
    return overlapped(row_cycles(variant.isa, pixels, y.channels, operations),
                      traffic_cycles(variant.isa, step));
  }

  SlideJob(const Variant& variant, const Step& step, const Problem& problem,
           const Workload& workload)
      : micro_(*variant.isa.micro),
        p_(problem),
        slides_(slides_of(step)),
        shape_(shape_index(slides_.x, F)),
        runs_per_row_(slides_.x.size / kSlideShapes[shape_].taps),
        epilogue_(kWeighted ? *Epilogue::fused_in(step.attributes) : Epilogue{}),
        grid_(Grid::by_rows(p_.output.batch * p_.output.height, p_.output.channels,
                            workload.tasks(), variant.isa.lanes)) {
    list_taps();
    if (F == Fold::kSum) list_scales(Pool(step.attributes));
  }

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range lines = grid_.rows_of(task), channels = grid_.columns_of(task);
    const Image &x = p_.input, &y = p_.output;
    const Slide& down = slides_.y;
    SlideArgs args{.input = call.operand(kInput),
                   .column_stride = x.pixel_stride * column_step(),
                   .taps = down.size * slides_.x.size,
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
      const int64_t item = line / y.height, row = line % y.height, top = down.source(row, 0);
      const auto taps_above = [&](int64_t limit) {
        return std::min(ceil_div(std::max<int64_t>(limit - top, 0), down.dilation), down.size);
      };
      args.input_offset = x.at(item, top, 0) + channels.first;
      args.runs = runs_.data() + taps_above(0) * runs_per_row_;
      args.run_count = (taps_above(x.height) - taps_above(0)) * runs_per_row_;
      args.output = call.output() + y.at(item, row, 0) + channels.first;
      if (F == Fold::kSum) args.row_scale = row_scales_[row];
      if (p_.residual) {
        args.addend = call.operand(kResidual) + p_.residual->at(item, row, 0) + channels.first;
        args.addend_stride = p_.residual->pixel_stride;
      }
      micro_.slide[shape_][static_cast<int>(F)](args);
      if (epilogue_.has_pass()) activate(args.output, channels.count);
    }
  }

 private:
  /// Input pixels from one column of the microkernel to the next.
  int64_t column_step() const { return slides_.x.stride / kSlideShapes[shape_].stride; }

  void list_taps() {
    const SlideShape shape = kSlideShapes[shape_];
    const int64_t groups = ceil_div(p_.output.width, kSlidePixels);
    for (int64_t run = 0; run < runs_per_row_; ++run) {
      for (int64_t first = 0; first < p_.output.width; first += kSlidePixels) {
        const int64_t pixels = std::min<int64_t>(kSlidePixels, p_.output.width - first);
        uint32_t& mask = masks_.emplace_back();
        for (int64_t j = 0; j < (pixels - 1) * shape.stride + shape.taps; ++j) {
          const int64_t column = slides_.x.source(first, run) + j * column_step();
          if (column >= 0 && column < p_.input.width) mask |= 1U << j;
        }
      }
    }
    for (int64_t y = 0; y < slides_.y.size; ++y) {
      for (int64_t run = 0; run < runs_per_row_; ++run) {
        const int64_t input = y * slides_.y.dilation * p_.input.row_stride +
                              slides_.x.source(0, run) * p_.input.pixel_stride;
        runs_.push_back({input, y * slides_.x.size + run, &masks_[run * groups]});
      }
    }
  }

  void list_scales(const Pool& pool) {
    const auto scale = [&](size_t axis, int64_t output, int64_t size) {
      return axis < pool.window.size()
                 ? 1 / static_cast<float>(pool.counted_taps(axis, output, size))
                 : 1;
    };
    for (int64_t y = 0; y < p_.output.height; ++y)
      row_scales_.push_back(scale(0, y, p_.input.height));
    for (int64_t x = 0; x < p_.output.width; ++x)
      column_scales_.push_back(scale(1, x, p_.input.width));
  }

  void activate(float* line, int64_t channels) const {
    const Image& y = p_.output;
    if (y.pixel_stride == channels)
      return epilogue_.finish(micro_, &line, 1, 0, y.width * channels);
    for (int64_t x = 0; x < y.width; ++x) {
      epilogue_.finish(micro_, &line, 1, x * y.pixel_stride, channels);
    }
  }

  const Microkernels& micro_;
  Problem p_;
  Slides slides_;
  int shape_;
  int64_t runs_per_row_;
  Epilogue epilogue_;
  Grid grid_;
  std::vector<uint32_t> masks_;
  std::vector<TapRun> runs_;
  std::vector<float> row_scales_;
  std::vector<float> column_scales_;
};

}  // namespace

void add_slide(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<SlideJob<Fold::kWeighted>>("depthwise", {isa}));
  kernels.push_back(make_kernel<SlideJob<Fold::kSum>>("average_pool", {isa}));
  kernels.push_back(make_kernel<SlideJob<Fold::kMax>>("max_pool", {isa}));
}

}  // namespace edgewise::cpu
