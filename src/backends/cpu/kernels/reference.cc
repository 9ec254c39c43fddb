// The kernel of last resort: a primitive's own reference evaluation.
#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/offers.h"
#include "backends/cpu/parts/operands.h"
#include "ops/op.h"

namespace edgewise::cpu {
namespace {

class ReferenceJob final : public Job {
 public:
  struct Problem {
    const Op& op;
  };

  static bool computes(const Step& step) {
    return step.op != Op::kChain && step.operand_count() <= kMaxOperands;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    if (!request.step.op.has(kElementwise)) return {{request.step}};
    return in_offered_layouts(request, request.step.inputs.size());
  }

  /// An elementwise primitive cannot tell in which order its elements are, if all agree on one.
  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const Op& op = step.op;
    const auto suits = [&](const Operand& operand) {
      if (!op.has(kElementwise)) return is_contiguous(operand);
      return !operand.packed_shape &&
             operand.layout.shifted(-operand.layout.offset()).is_permutation() &&
             operand.layout.modes() == step.output().layout.modes();
    };
    if (!std::ranges::all_of(step.inputs, suits) || !std::ranges::all_of(step.outputs, suits)) {
      return std::nullopt;
    }
    return Problem{op};
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& problem) {
    constexpr double kPerElement = 30;
    const std::vector<TensorType> types = step.input_types();
    if (const int64_t macs = problem.op.macs(types); macs > 0) {
      return kPerElement * static_cast<double>(macs);
    }
    const bool reduces = problem.op.has(kRowwise);
    return kPerElement * static_cast<double>((reduces ? types[0] : step.output().type).count());
  }

  ReferenceJob(const Variant& /*variant*/, const Step& step, const Problem& problem,
               const Workload& workload)
      : op_(problem.op),

        inputs_(step.inputs.size()),
        operands_(step.inputs),
        elements_(step.output().type.count(), op_.has(kElementwise) ? workload.tasks() : 1) {
    operands_.insert(operands_.end(), step.outputs.begin(), step.outputs.end());
  }

  int64_t tasks() const override { return elements_.parts(); }

  void run(const Call& call, int64_t task) const override {
    const Range part = elements_[task];
    InlineVector<TensorRef, kMaxOperands> tensors;
    for (const Operand& operand : operands_) {
      TensorRef tensor{operand.type, call.buffers[tensors.size()]};
      tensor.data = tensor.address(operand.layout.offset() + part.first);
      if (op_.has(kElementwise)) tensor.shape = {part.count};
      tensors.push_back(tensor);
    }
    op_.evaluate(Evaluation{tensors.before(inputs_), tensors.from(inputs_)});
  }

 private:
  Op op_;
  size_t inputs_;
  std::vector<Operand> operands_;
  Split elements_;
};

}  // namespace

Kernel reference_kernel(const Isa& isa) { return make_kernel<ReferenceJob>("reference", {isa}); }

}  // namespace edgewise::cpu
