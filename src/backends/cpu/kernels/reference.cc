// The kernel of last resort: a primitive's own reference evaluation.
#include "backends/cpu/kernel.h"

namespace edgewise::cpu {
namespace {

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
    step_.op.evaluate(Evaluation{tensors.before(inputs), tensors.from(inputs)});
  }

 private:
  Step step_;
};

}  // namespace

void add_reference(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ReferenceJob>("reference", {isa}));
}

}  // namespace edgewise::cpu
