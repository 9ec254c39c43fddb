// Softmax, LogSoftmax and LayerNorm.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "ops/rows.h"

namespace edgewise::cpu {
namespace {

template <OpKind Kind>
class NormalizeJob final : public GridJob {
  static constexpr bool kIsSoftmax = Kind != Op::kLayerNorm;

 public:
  struct Problem {
    Rows input;
    Rows output;
    Vector scale, bias;  ///< Of a LayerNorm.
  };

  static bool computes(const Step& step) { return step.op == Kind && is_plain_float(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_place_candidates(request, 1);
  }

  static Problem read(StepReader& in) {
    const Rows input = in.input(0, Rows::of), output = in.output(Rows::of);
    return kIsSoftmax ? Problem{input, output} : Problem{input, output, in.vector(1), in.vector(2)};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Shape& shape = step.output().shape();
    const int64_t columns = shape[1] + 4 * variant.isa.lanes;  // For folding the lanes.
    return overlapped(row_cycles(variant.isa, shape[0], columns, kIsSoftmax ? 20 : 12),
                      traffic_cycles(variant.isa, step));
  }

  NormalizeJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : GridJob(variant, {Split(step.output().shape()[0], workload.tasks())}),
        p_(problem),
        columns_(step.output().shape()[1]),
        epsilon_(kIsSoftmax ? 0 : static_cast<float>(step.op.get<ops::LayerNorm>().epsilon)) {
    scratch_bytes_ = Kind == Op::kLogSoftmax ? bytes_of(columns_) : 0;
  }

  void compute(const Call& call, const Range& all_rows, const Range& /*columns*/) const override {
    for_each_block(all_rows, kMaxRows, 1, [&](const Range& rows) {
      RowTable<const float> x;
      RowTable<float> y;
      p_.input.point(call.operand<const float>(0), rows, x.data());
      p_.output.point(call.output(), rows, y.data());
      if (Kind == Op::kLogSoftmax) {
        for (int64_t i = 0; i < rows.count; ++i) log_softmax(x[i], y[i], call.scratch.at());
        return;
      }
      if (kIsSoftmax)
        return micro().softmax({rows.count, x.data(), nullptr, y.data(), columns_, 1});
      micro().layer_norm({rows.count, x.data(), y.data(), columns_, p_.scale.in(call),
                          p_.bias.in(call), epsilon_});
    });
  }

 private:
  void log_softmax(const float* x, float* y, float* powers) const {
    const auto fold = [&](Fold kind, const float* row) {
      float result = 0;
      micro().reduce[static_cast<int>(kind)]({row, &result, 1, 0, columns_, 1, 1});
      return result;
    };
    const auto subtract = [&](const float* row, float value) {
      const float* repeated = &value;
      micro().binary[static_cast<int>(Binary::kSub)](
          {1, &row, &repeated, &y, columns_, false, true});
    };
    subtract(x, fold(Fold::kMax, x));
    micro().unary[static_cast<int>(Unary::kExp)]({1, &y, &powers, 0, columns_});
    subtract(y, std::log(fold(Fold::kSum, powers)));
  }

  Problem p_;
  int64_t columns_;
  float epsilon_;
};

}  // namespace

void add_normalize(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<NormalizeJob<Op::kSoftmax>>("softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Op::kLogSoftmax>>("log_softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Op::kLayerNorm>>("layer_norm", {isa}));
}

}  // namespace edgewise::cpu
