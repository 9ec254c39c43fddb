// Sums, means and extremes of rows, whether their elements or the rows themselves are adjacent.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/reduction.h"
#include "backends/cpu/parts/split.h"

namespace edgewise::cpu {
namespace {

std::optional<Fold> fold_of(const Op& op) {
  if (op.is(Op::kReduceSum, Op::kReduceMean)) return Fold::kSum;
  if (op == Op::kReduceMax) return Fold::kMax;
  if (op == Op::kReduceMin) return Fold::kMin;
  return std::nullopt;
}

class ReduceJob final : public Job {
 public:
  using Problem = Reduction;

  static bool computes(const Step& step) { return fold_of(step.op) && is_plain_float(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return Reduction::propose(request);
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    return Reduction::of(step);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Isa& isa = variant.isa;
    const int64_t results = problem.results.extent, elements = problem.elements.extent;
    const double each = problem.elements.stride == 1
                            ? row_cycles(isa, results, elements + 4 * isa.lanes, 4)
                            : row_cycles(isa, elements, results, 2);
    return overlapped(static_cast<double>(problem.outer.count()) * (each + 20),
                      traffic_cycles(isa, step));
  }

  ReduceJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : reduce_(variant.isa.micro->reduce[static_cast<int>(*fold_of(step.op))]),
        p_(problem),
        scale_(step.op == Op::kReduceMean ? 1 / static_cast<float>(p_.elements.extent) : 1),
        grid_(Grid::by_rows(p_.outer.count(), p_.results.extent, workload.tasks(1),
                            p_.elements.stride == 1 ? 1 : variant.isa.lanes)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range outer = grid_.rows_of(task), results = grid_.columns_of(task);
    const int64_t stride = p_.results.strides[1];
    for (int64_t i = outer.first; i < outer.end(); ++i) {
      const Positions at = p_.outer.at(i);
      reduce_({call.operand(0) + at[1] + results.first * stride,
               call.output() + at[0] + results.first, results.count, stride, p_.elements.extent,
               p_.elements.stride, scale_});
    }
  }

 private:
  Microkernel<ReduceArgs> reduce_;
  Problem p_;
  float scale_;
  Grid grid_;
};

}  // namespace

void add_reduce(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ReduceJob>("reduce", {isa}));
}

}  // namespace edgewise::cpu
