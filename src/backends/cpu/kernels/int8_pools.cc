// Pooling and means on bytes.
#include <numeric>

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/reduction.h"
#include "backends/cpu/parts/sliding_window.h"
#include "ops/quantized.h"

namespace edgewise::cpu {
namespace {

class MaxPoolJob final : public Job {
 public:
  struct Problem {
    Image input;
    Image output;
  };

  static bool computes(const Step& step) {
    if (step.op != Op::kMaxPool || step.output().type.dtype != DType::kUint8 ||
        !has_elements(step) || !SlidingWindow::suits(step)) {
      return false;
    }
    const Window2d window = SlidingWindow::window_of(step);
    return window.y.size * window.x.size <= kMaxRows;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{with_channels_last(request.step)}};
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Image> input = Image::channels_last(step.inputs[0]),
                               output = Image::channels_last(step.output());
    if (!input || !output) return std::nullopt;
    return Problem{*input, *output};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return SlidingWindow::cycles(variant.isa, step, Fold::kMax, 0) / 2;
  }

  MaxPoolJob(const Variant& variant, const Step& step, const Problem& problem,
             const Workload& workload)
      : micro_(*variant.isa.integers),
        p_(problem),
        window_(SlidingWindow::window_of(step)),
        lines_(p_.output.batch * p_.output.height, workload.tasks()) {}

  int64_t tasks() const override { return lines_.parts(); }

  void run(const Call& call, int64_t task) const override {
    const Range lines = lines_[task];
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
        micro_.max_of_rows(call.output<uint8_t>() + out.at(item, y, x), pixels.data(), count,
                           out.channels);
      }
    }
  }

 private:
  const IntegerMicrokernels& micro_;
  Problem p_;
  Window2d window_;
  Split lines_;
};

class MeanJob final : public Job {
 public:
  using Problem = Reduction;

  static bool computes(const Step& step) {
    return step.op == Op::kQReduceMean && has_elements(step) &&
           step.inputs[0].shape()[1] <= INT32_MAX / UINT8_MAX;
  }
  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return Reduction::propose(request);
  }
  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    return Reduction::of(step);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const auto count = static_cast<double>(step.inputs[0].type.count());
    return 10 * static_cast<double>(step.output().type.count()) +
           count / (problem.results.strides[1] == 1 ? variant.isa.lanes : 1);
  }

  MeanJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : micro_(*variant.isa.integers),
        p_(problem),
        affine_(step.op.get<ops::QReduceMean>().affine),
        output_(step.op.get<ops::QReduceMean>().output),
        grid_(Grid::by_rows(p_.outer.count(), p_.results.extent, workload.tasks(1), kLine)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range outer = grid_.rows_of(task);
    for (int64_t i = outer.first; i < outer.end(); ++i) {
      const Positions at = p_.outer.at(i);
      for_each_block(grid_.columns_of(task), kBlock, kLine,
                     [&](const Range& results) { run_block(call, at, results); });
    }
  }

 private:
  static constexpr int64_t kLine = 64;
  static constexpr int64_t kBlock = 512;

  void run_block(const Call& call, const Positions& at, const Range& results) const {
    const int64_t stride = p_.results.strides[1], length = p_.elements.extent;
    const uint8_t* x = call.operand<uint8_t>(0) + at[1] + results.first * stride;
    std::array<int32_t, kBlock> sums;
    if (stride == 1) micro_.sum_of_rows(sums.data(), x, p_.elements.stride, length, results.count);
    const float scale = affine_.scale / static_cast<float>(length);
    for (int64_t i = 0; i < results.count; ++i) {
      if (stride != 1) sums[i] = std::accumulate(x + i * stride, x + i * stride + length, 0);
      const float mean = static_cast<float>(sums[i] - length * affine_.zero_point) * scale;
      if (output_.to == DType::kUint8) {
        call.output<uint8_t>()[at[0] + results.first + i] = output_.to_byte(mean);
      } else {
        call.output()[at[0] + results.first + i] = mean;
      }
    }
  }

  const IntegerMicrokernels& micro_;
  Problem p_;
  Affine affine_;
  OutputStage output_;
  Grid grid_;
};

}  // namespace

void add_int8_pools(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<MaxPoolJob>("int8_max_pool", {isa}));
  kernels.push_back(make_kernel<MeanJob>("int8_mean", {isa}));
}

}  // namespace edgewise::cpu
