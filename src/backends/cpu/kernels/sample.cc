// GridSample and RoiAlign on images: each output pixel is a weighted sum of input pixels.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/operands.h"
#include "ops/elements.h"
#include "ops/sampling.h"

namespace edgewise::cpu {
namespace {

/// Adds up any number of weighted pixels, a batch at a time.
class PixelSum {
 public:
  PixelSum(Microkernel<BlendArgs> blend, float* result, int64_t channels)
      : blend_(blend), result_(result), channels_(channels) {}

  void add(const float* pixel, double weight) {
    if (count_ == kBatch) {
      store();
      count_ = 0;
      add(result_, 1);
    }
    pixels_[count_] = pixel;
    weights_[count_++] = static_cast<float>(weight);
  }
  void store() const { blend_({count_, pixels_.data(), weights_.data(), result_, channels_}); }

 private:
  static constexpr int64_t kBatch = 32;

  Microkernel<BlendArgs> blend_;
  float* result_;
  int64_t channels_;
  int64_t count_ = 0;
  std::array<const float*, kBatch> pixels_;
  std::array<float, kBatch> weights_;
};

template <bool IsGrid>
class SampleJob final : public Job {
 public:
  struct Problem {
    Image input;
    Image output;
    Vector places;  ///< The grid or the boxes.
    Vector items;   ///< Of the boxes.
  };

  static bool computes(const Step& step) {
    if (IsGrid)
      return step.op == Op::kGridSample && is_plain_float(step) && step.output().type.rank() == 4;
    return step.op == Op::kRoiAlign && has_elements(step) &&
           step.output().type.dtype == DType::kFloat32 &&
           step.op.get<ops::RoiAlign>().mode == ops::RoiAlign::Mode::kAverage;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    Step step = with_channels_last(request.step);
    step.inputs[1] = request.step.inputs[1];
    return {{step}};
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Image> input = Image::channels_last(step.inputs[0]);
    const std::optional<Image> output = Image::channels_last(step.output());
    const std::optional<Vector> places = Vector::of(step, 1),
                                items = Vector::of(step, IsGrid ? 1 : 2);
    if (!input || !output || !places || !items) return std::nullopt;
    return Problem{*input, *output, *places, *items};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& y = problem.output;
    return overlapped(row_cycles(variant.isa, y.batch * y.height * y.width,
                                 y.channels + 16 * variant.isa.lanes, IsGrid ? 10 : 34),
                      traffic_cycles(variant.isa, step));
  }

  SampleJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : blend_(variant.isa.micro->blend),
        p_(problem),
        step_(step),
        lines_(p_.output.batch * p_.output.height, workload.tasks()) {}

  int64_t tasks() const override { return lines_.parts(); }

  void run(const Call& call, int64_t task) const override {
    const Range lines = lines_[task];
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      const int64_t item = line / p_.output.height, y = line % p_.output.height;
      IsGrid ? sample_grid(call, item, y) : sample_region(call, item, y);
    }
  }

 private:
  PixelSum sum_for(const Call& call, int64_t item, int64_t y, int64_t x) const {
    return {blend_, call.output() + p_.output.at(item, y, x), p_.output.channels};
  }

  void add_taps(PixelSum& sum, const float* image, std::span<const Tap> rows,
                std::span<const Tap> columns, double share) const {
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        sum.add(image + row.index * p_.input.row_stride + column.index * p_.input.pixel_stride,
                row.weight * column.weight * share);
      }
    }
  }

  void sample_grid(const Call& call, int64_t item, int64_t y) const {
    const auto& sampler = step_.op.get<ops::GridSample>();
    const float* image = call.operand(0) + p_.input.at(item, 0, 0);
    const float* point = p_.places.in(call) + (item * p_.output.height + y) * p_.output.width * 2;
    for (int64_t x = 0; x < p_.output.width; ++x, point += 2) {
      PixelSum sum = sum_for(call, item, y, x);
      add_taps(sum, image, sampler.taps(point[1], p_.input.height),
               sampler.taps(point[0], p_.input.width), 1);
      sum.store();
    }
  }

  void sample_region(const Call& call, int64_t index, int64_t y) const {
    const float* box = p_.places.in(call) + 4 * index;
    const ops::Roi region(step_.op.get<ops::RoiAlign>(), step_.inputs[0].shape(),
                          {box[0], box[1], box[2], box[3]});
    const int64_t item = checked_index(p_.items.template in<int64_t>(call)[index], p_.input.batch);
    const float* image = call.operand(0) + p_.input.at(item, 0, 0);
    const double share =
        1 / static_cast<double>(std::max<int64_t>(region.samples(0) * region.samples(1), 1));
    for (int64_t x = 0; x < p_.output.width; ++x) {
      PixelSum sum = sum_for(call, index, y, x);
      for (int64_t i = 0; i < region.samples(0); ++i) {
        const std::array<Tap, 2> rows = region.taps(0, y, i);
        for (int64_t j = 0; j < region.samples(1); ++j)
          add_taps(sum, image, rows, region.taps(1, x, j), share);
      }
      sum.store();
    }
  }

  Microkernel<BlendArgs> blend_;
  Problem p_;
  Step step_;
  Split lines_;
};

}  // namespace

void add_sample(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<SampleJob<true>>("grid_sample", {isa}));
  kernels.push_back(make_kernel<SampleJob<false>>("roi_align", {isa}));
}

}  // namespace edgewise::cpu
