// Resize of the spatial axes, in any mode: each output pixel is a weighted sum of input pixels.
#include "ops/resize.h"

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {
namespace {

/// Longer axes go to the reference, which needs no table of taps.
constexpr int64_t kLongestAxis = 1 << 22;

class ResizeJob final : public Job {
 public:
  struct Problem {
    Image input;
    Image output;
  };

  static bool computes(const Step& step) {
    if (step.op != Op::kResize || !is_plain_float(step) || !is_image(step.output())) return false;
    const Floats& scales = step.op.get<ops::Resize>().scales;
    const auto kept = [&](size_t axis) {
      return scales[axis] == 1 && step.inputs[0].shape()[axis] == step.output().shape()[axis];
    };
    return kept(0) && kept(1) && std::ranges::max(step.output().shape().from(2)) <= kLongestAxis;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{with_channels_last(request.step)}};
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Image> input = Image::channels_last(step.inputs[0]);
    const std::optional<Image> output = Image::channels_last(step.output());
    if (!input || !output) return std::nullopt;
    return Problem{*input, *output};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& y = problem.output;
    const double taps = step.op.get<ops::Resize>().is_nearest() ? 1 : 4;
    return overlapped(row_cycles(variant.isa, y.batch * y.height * y.width,
                                 y.channels + 3 * variant.isa.lanes, 2 + 2 * taps),
                      traffic_cycles(variant.isa, step));
  }

  ResizeJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : blend_(variant.isa.micro->blend),
        p_(problem),
        lines_(p_.output.batch * p_.output.height, workload.tasks()) {
    const auto& resize = step.op.get<ops::Resize>();
    for (int64_t y = 0; y < p_.output.height; ++y) {
      row_taps_.push_back(resize.taps(2, y, p_.input.height));
    }
    const bool has_width = step.output().type.rank() == 4;
    for (int64_t x = 0; x < p_.output.width; ++x) {
      column_taps_.push_back(has_width ? resize.taps(3, x, p_.input.width) : Taps{{0, 1}});
    }
  }

  int64_t tasks() const override { return lines_.parts(); }

  void run(const Call& call, int64_t task) const override {
    const Range lines = lines_[task];
    std::array<const float*, 16> pixels;
    std::array<float, 16> weights;
    for (int64_t line = lines.first; line < lines.end(); ++line) {
      const int64_t item = line / p_.output.height, y = line % p_.output.height;
      for (int64_t x = 0; x < p_.output.width; ++x) {
        int64_t count = 0;
        for (const Tap& row : row_taps_[y]) {
          for (const Tap& column : column_taps_[x]) {
            pixels[count] = call.operand(0) + p_.input.at(item, row.index, column.index);
            weights[count++] = static_cast<float>(row.weight * column.weight);
          }
        }
        blend_({count, pixels.data(), weights.data(), call.output() + p_.output.at(item, y, x),
                p_.output.channels});
      }
    }
  }

 private:
  Microkernel<BlendArgs> blend_;
  Problem p_;
  Split lines_;
  std::vector<Taps> row_taps_;
  std::vector<Taps> column_taps_;
};

}  // namespace

void add_resize(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ResizeJob>("resize", {isa}));
}

}  // namespace edgewise::cpu
