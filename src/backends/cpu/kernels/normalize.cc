// Softmax, LogSoftmax and LayerNorm.
#include <cmath>

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/offers.h"
#include "backends/cpu/parts/operands.h"
#include "ops/rows.h"

namespace edgewise::cpu {
namespace {

enum class Norm : uint8_t { kSoftmax, kLogSoftmax, kLayer };

template <Norm Kind>
class NormalizeJob final : public Job {
  static constexpr bool kIsSoftmax = Kind != Norm::kLayer;

 public:
  struct Problem {
    Rows input;
    Rows output;
    std::optional<Vector> scale;
    std::optional<Vector> bias;
  };

  static bool computes(const Step& step) {
    constexpr std::array kOps = {Op::kSoftmax, Op::kLogSoftmax, Op::kLayerNorm};
    return step.op == kOps[static_cast<int>(Kind)] && is_plain_float(step);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_offered_layouts(request, 1);
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Rows> input = Rows::of(step.inputs[0]), output = Rows::of(step.output());
    if (!input || !output) return std::nullopt;
    if (kIsSoftmax) return Problem{*input, *output};
    const Problem problem{*input, *output, Vector::of(step, 1), Vector::of(step, 2)};
    return problem.scale && problem.bias ? std::optional(problem) : std::nullopt;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Shape& shape = step.output().shape();
    const int64_t columns = shape[1] + 4 * variant.isa.lanes;  // For folding the lanes.
    return overlapped(row_cycles(variant.isa, shape[0], columns, kIsSoftmax ? 20 : 12),
                      traffic_cycles(variant.isa, step));
  }

  NormalizeJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : micro_(*variant.isa.micro),
        p_(problem),
        columns_(step.output().shape()[1]),
        epsilon_(kIsSoftmax ? 0 : static_cast<float>(step.op.get<ops::LayerNorm>().epsilon)),
        rows_(step.output().shape()[0], workload.tasks()) {}

  int64_t tasks() const override { return rows_.parts(); }
  int64_t scratch_bytes() const override {
    return Kind == Norm::kLogSoftmax ? columns_ * int64_t{sizeof(float)} : 0;
  }

  void run(const Call& call, int64_t task) const override {
    for_each_block(rows_[task], kMaxRows, 1, [&](const Range& rows) {
      RowTable<const float> x;
      RowTable<float> y;
      p_.input.point(call.operand<const float>(0), rows, x.data());
      p_.output.point(call.output(), rows, y.data());
      if (Kind == Norm::kLogSoftmax) {
        auto* powers = reinterpret_cast<float*>(call.scratch);
        for (int64_t i = 0; i < rows.count; ++i) log_softmax(x[i], y[i], powers);
        return;
      }
      if (kIsSoftmax) return micro_.softmax({rows.count, x.data(), nullptr, y.data(), columns_, 1});
      micro_.layer_norm({rows.count, x.data(), y.data(), columns_, p_.scale->in(call),
                         p_.bias->in(call), epsilon_});
    });
  }

 private:
  void log_softmax(const float* x, float* y, float* powers) const {
    const auto fold = [&](Fold kind, const float* row) {
      float result = 0;
      micro_.reduce[static_cast<int>(kind)]({row, &result, 1, 0, columns_, 1, 1});
      return result;
    };
    const auto subtract = [&](const float* row, float value) {
      const float* repeated = &value;
      micro_.binary[static_cast<int>(Binary::kSub)](
          {1, &row, &repeated, &y, columns_, false, true});
    };
    subtract(x, fold(Fold::kMax, x));
    micro_.unary[static_cast<int>(Unary::kExp)]({1, &y, &powers, 0, columns_});
    subtract(y, std::log(fold(Fold::kSum, powers)));
  }

  const Microkernels& micro_;
  Problem p_;
  int64_t columns_;
  float epsilon_;
  Split rows_;
};

}  // namespace

void add_normalize(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<NormalizeJob<Norm::kSoftmax>>("softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Norm::kLogSoftmax>>("log_softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Norm::kLayer>>("layer_norm", {isa}));
}

}  // namespace edgewise::cpu
