// Runs the kernels of operators that a user has registered.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "program/custom_step.h"

namespace edgewise::cpu {
namespace {

class CustomJob final : public GridJob {
 public:
  using Problem = ew_layout;

  static bool computes(const Step& step) { return step.op == Op::kCustom; }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates;
    for (Step& step : custom::in_accepted_layouts(request.step)) {
      candidates.push_back({std::move(step)});
    }
    return candidates;
  }

  static Problem read(StepReader& in) { return in.need(custom::layout_of(in.step)); }

  /// A guess at a plain scalar loop, since nothing is known of the kernel.
  static double cycles(const Variant& variant, const Step& step, ew_layout /*layout*/) {
    constexpr double kPerElement = 4;
    int64_t elements = 0;
    for (size_t i = 0; i < step.operand_count(); ++i) elements += step.operand(i).type.count();
    return traffic_cycles(variant.isa, step) + kPerElement * static_cast<double>(elements);
  }

  /// The guess could be far too low, so the work is shared however short it seems.
  CustomJob(const Variant& variant, const Step& step, ew_layout /*layout*/,
            const Workload& workload)
      : GridJob(variant), invocation_(step) {
    grid_.rows = Split(invocation_.parts(), Workload{INFINITY, workload.threads}.tasks());
  }

  void compute(const Call& call, const Range& parts, const Range& /*columns*/) const override {
    invocation_.run(call.buffers, parts.first, parts.end());
  }

 private:
  custom::StepInvocation invocation_;
};

}  // namespace

void add_custom(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<CustomJob>("custom", {isa}));
}

}  // namespace edgewise::cpu
