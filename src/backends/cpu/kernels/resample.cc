// Resize, GridSample and RoiAlign on images: each output pixel is a weighted sum of input pixels.
#include "backends/cpu/kernel.h"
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

/// What the three have in common. Tasks take lines of the output.
class ResampleJob : public GridJob {
 public:
  struct Problem {
    Image input;
    Image output;
    InlineVector<Vector, 2> places;  ///< The grid, or the boxes and their items.
  };

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    Step step = request.step;
    for (Operand* image : {step.inputs.data(), step.outputs.data()})
      image->layout = Layout::channels_last(image->shape());
    return {{step}};
  }

  static Problem read(StepReader& in) {
    Problem problem{in.input(0, Image::channels_last), in.output(Image::channels_last)};
    for (size_t i = 1; i < in.step.inputs.size(); ++i) problem.places.push_back(in.vector(i));
    return problem;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& y = problem.output;
    const auto* resize = step.op.as<ops::Resize>();
    // Finding the taps of a pixel costs as much as that many more vectors of channels.
    const int64_t overhead = resize != nullptr ? 3 : 16;
    const double operations = step.op == Op::kRoiAlign                    ? 34
                              : resize != nullptr && resize->is_nearest() ? 4
                                                                          : 10;
    return overlapped(row_cycles(variant.isa, y.batch * y.height * y.width,
                                 y.channels + overhead * variant.isa.lanes, operations),
                      traffic_cycles(variant.isa, step));
  }

  ResampleJob(const Variant& variant, const Step& step, const Problem& problem,
              const Workload& workload)
      : GridJob(variant, {Split(problem.output.batch * problem.output.height, workload.tasks())}),
        p_(problem),
        step_(step) {}

  void compute(const Call& call, const Range& lines, const Range& /*columns*/) const final {
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      compute_line(call, line / p_.output.height, line % p_.output.height);
    }
  }

 protected:
  virtual void compute_line(const Call& call, int64_t item, int64_t y) const = 0;

  PixelSum sum_for(const Call& call, int64_t item, int64_t y, int64_t x) const {
    return {micro().blend, call.output() + p_.output.at(item, y, x), p_.output.channels};
  }

  void add_taps(PixelSum& sum, const float* image, std::span<const Tap> rows,
                std::span<const Tap> columns, double share = 1) const {
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        sum.add(image + row.index * p_.input.row_stride + column.index * p_.input.pixel_stride,
                row.weight * column.weight * share);
      }
    }
  }

  Problem p_;
  Step step_;
};

/// For the spatial axes, in any mode.
class ResizeJob final : public ResampleJob {
 public:
  static bool computes(const Step& step) {
    // Longer axes go to the reference, which needs no table of taps.
    constexpr int64_t kLongestAxis = 1 << 22;
    if (step.op != Op::kResize || !is_plain_float(step) || !is_image(step.output())) return false;
    const Floats& scales = step.op.get<ops::Resize>().scales;
    const auto kept = [&](size_t axis) {
      return scales[axis] == 1 && step.inputs[0].shape()[axis] == step.output().shape()[axis];
    };
    return kept(0) && kept(1) && std::ranges::max(step.output().shape().from(2)) <= kLongestAxis;
  }

  ResizeJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : ResampleJob(variant, step, problem, workload) {
    const auto& resize = step.op.get<ops::Resize>();
    for (int64_t y = 0; y < p_.output.height; ++y) {
      row_taps_.push_back(resize.taps(2, y, p_.input.height));
    }
    const bool has_width = step.output().type.rank() == 4;
    for (int64_t x = 0; x < p_.output.width; ++x) {
      column_taps_.push_back(has_width ? resize.taps(3, x, p_.input.width) : Taps{{0, 1}});
    }
  }

 private:
  void compute_line(const Call& call, int64_t item, int64_t y) const override {
    const float* image = call.operand(0) + p_.input.at(item, 0, 0);
    for (int64_t x = 0; x < p_.output.width; ++x) {
      PixelSum sum = sum_for(call, item, y, x);
      add_taps(sum, image, row_taps_[y], column_taps_[x]);
      sum.store();
    }
  }

  std::vector<Taps> row_taps_;
  std::vector<Taps> column_taps_;
};

class GridSampleJob final : public ResampleJob {
 public:
  using ResampleJob::ResampleJob;

  static bool computes(const Step& step) {
    return step.op == Op::kGridSample && is_plain_float(step) && step.output().type.rank() == 4;
  }

 private:
  void compute_line(const Call& call, int64_t item, int64_t y) const override {
    const auto& sampler = step_.op.get<ops::GridSample>();
    const float* image = call.operand(0) + p_.input.at(item, 0, 0);
    const float* point =
        p_.places[0].in(call) + (item * p_.output.height + y) * p_.output.width * 2;
    for (int64_t x = 0; x < p_.output.width; ++x, point += 2) {
      PixelSum sum = sum_for(call, item, y, x);
      add_taps(sum, image, sampler.taps(point[1], p_.input.height),
               sampler.taps(point[0], p_.input.width));
      sum.store();
    }
  }
};

class RoiAlignJob final : public ResampleJob {
 public:
  using ResampleJob::ResampleJob;

  static bool computes(const Step& step) {
    return step.op == Op::kRoiAlign && has_elements(step) &&
           step.output().type.dtype == DType::kFloat32 &&
           step.op.get<ops::RoiAlign>().mode == ops::RoiAlign::Mode::kAverage;
  }

 private:
  void compute_line(const Call& call, int64_t index, int64_t y) const override {
    const float* box = p_.places[0].in(call) + 4 * index;
    const ops::Roi region(step_.op.get<ops::RoiAlign>(), step_.inputs[0].shape(),
                          {box[0], box[1], box[2], box[3]});
    const int64_t item = checked_index(p_.places[1].in<int64_t>(call)[index], p_.input.batch);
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
};

}  // namespace

void add_resample(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ResizeJob>("resize", {isa}));
  kernels.push_back(make_kernel<GridSampleJob>("grid_sample", {isa}));
  kernels.push_back(make_kernel<RoiAlignJob>("roi_align", {isa}));
}

}  // namespace edgewise::cpu
