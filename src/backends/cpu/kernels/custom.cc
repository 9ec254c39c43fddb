// Runs the kernels of operators that a user has registered.

#include <cmath>

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/split.h"
#include "program/custom_step.h"

namespace edgewise::cpu {
namespace {

class CustomJob final : public Job {
 public:
  static bool computes(const Step& step) { return step.op == Op::kCustom; }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates;
    for (Step& step : custom::in_accepted_layouts(request.step)) {
      candidates.push_back({std::move(step)});
    }
    return candidates;
  }

  static std::optional<ew_layout> read(const Variant& /*variant*/, const Step& step) {
    return custom::layout_of(step);
  }

  /// A guess at a plain scalar loop, since nothing is known of the kernel.
  static double cycles(const Variant& variant, const Step& step, ew_layout /*layout*/) {
    constexpr double kPerElement = 4;
    int64_t elements = 0;
    for (size_t i = 0; i < step.operand_count(); ++i) elements += step.operand(i).type.count();
    return traffic_cycles(variant.isa, step) + kPerElement * static_cast<double>(elements);
  }

  /// The guess could be far too low, so the work is shared however short it seems.
  CustomJob(const Variant& /*variant*/, const Step& step, ew_layout /*layout*/,
            const Workload& workload)
      : invocation_(step),
        parts_(invocation_.parts(), Workload{INFINITY, workload.threads}.tasks()) {}

  int64_t tasks() const override { return parts_.parts(); }

  void run(const Call& call, int64_t task) const override {
    invocation_.run(call.buffers, parts_[task].first, parts_[task].end());
  }

 private:
  custom::StepInvocation invocation_;
  Split parts_;
};

}  // namespace

void add_custom(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<CustomJob>("custom", {isa}));
}

}  // namespace edgewise::cpu
