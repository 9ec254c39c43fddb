// Kernels that call an operator's own code: a custom operator's kernel or, as the last resort, a
// primitive's reference evaluation.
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

class ReferenceJob final : public GridJob {
 public:
  struct Problem {};

  static bool computes(const Step& step) {
    return step.op != Op::kChain && step.operand_count() <= kMaxOperands;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    if (!request.step.op.has(kElementwise)) return {{request.step}};
    return in_place_candidates(request, request.step.inputs.size());
  }

  /// An elementwise primitive cannot tell in which order its elements are, if all agree on one.
  static Problem read(StepReader& in) {
    const auto suits = [&](const Operand& operand) {
      if (!in.step.op.has(kElementwise)) return is_contiguous(operand);
      return !operand.packed_shape &&
             operand.layout.shifted(-operand.layout.offset()).is_permutation() &&
             operand.layout.modes() == in.step.output().layout.modes();
    };
    in.expect(std::ranges::all_of(in.step.inputs, suits) &&
              std::ranges::all_of(in.step.outputs, suits));
    return {};
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    constexpr double kPerElement = 30;
    const std::vector<TensorType> types = step.input_types();
    if (const int64_t macs = step.op.macs(types); macs > 0) {
      return kPerElement * static_cast<double>(macs);
    }
    const bool reduces = step.op.has(kRowwise);
    return kPerElement * static_cast<double>((reduces ? types[0] : step.output().type).count());
  }

  ReferenceJob(const Variant& variant, const Step& step, const Problem& /*problem*/,
               const Workload& workload)
      : GridJob(variant), step_(step) {
    grid_.rows =
        Split(step.output().type.count(), step.op.has(kElementwise) ? workload.tasks() : 1);
  }

  void compute(const Call& call, const Range& part, const Range& /*columns*/) const override {
    InlineVector<TensorRef, kMaxOperands> tensors;
    for (size_t i = 0; i < step_.operand_count(); ++i) {
      const Operand& operand = step_.operand(i);
      TensorRef tensor{operand.type, call.buffers[i]};
      tensor.data = tensor.address(operand.layout.offset() + part.first);
      if (step_.op.has(kElementwise)) tensor.shape = {part.count};
      tensors.push_back(tensor);
    }
    const size_t inputs = step_.inputs.size();
    step_.op.evaluate(Evaluation{tensors.before(inputs), tensors.from(inputs), call.seed});
  }

 private:
  Step step_;
};

}  // namespace

void add_fallback(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<CustomJob>("custom", {isa}));
  kernels.push_back(make_kernel<ReferenceJob>("reference", {isa}));
}

}  // namespace edgewise::cpu
