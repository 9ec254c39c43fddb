// Activations and arithmetic, in any layout. Broadcasts are read in place.
#include "backends/cpu/parts/element_loops.h"
#include "backends/cpu/parts/epilogue.h"
#include "backends/cpu/parts/offers.h"

namespace edgewise::cpu {
namespace {

std::optional<Binary> binary_of(const Op& op) {
  constexpr std::array<OpKind, static_cast<int>(Binary::kCount)> kNames = {
      Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMax, Op::kMin, Op::kPRelu};
  const auto* name = std::ranges::find(kNames, op.kind());
  if (name == kNames.end()) return std::nullopt;
  return static_cast<Binary>(name - kNames.begin());
}

std::optional<Epilogue> activation_of(const Step& step) {
  return binary_of(step.op) ? Epilogue::fused_in(step.op) : Epilogue::of(step.op.get<Activation>());
}

class ElementwiseJob final : public Job {
 public:
  using Problem = ElementLoops;

  static bool computes(const Step& step) {
    return (binary_of(step.op) || step.op.as<Activation>()) && is_plain_float(step) &&
           activation_of(step);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_offered_layouts(request, request.step.inputs.size());
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    return ElementLoops::of(step);
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    return problem.cycles(variant.isa, step, 2 + activation_of(step)->operations());
  }

  ElementwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : micro_(*variant.isa.micro),
        binary_(binary_of(step.op)),
        activation_(*activation_of(step)),
        blocks_(problem, workload) {}

  int64_t tasks() const override { return blocks_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    blocks_.for_each(task, [&](const Range& rows, const Range& columns) {
      RowTable<float> y;
      RowTable<const float> a, b;
      blocks_.point(0, call.buffers.back(), sizeof(float), rows, columns, y.data());
      blocks_.point(1, call.buffers[0], sizeof(float), rows, columns, a.data());
      if (!binary_)
        return activation_.apply(micro_, a.data(), y.data(), rows.count, 0, columns.count);
      blocks_.point(2, call.buffers[1], sizeof(float), rows, columns, b.data());
      micro_.binary[static_cast<int>(*binary_)]({rows.count, a.data(), b.data(), y.data(),
                                                 columns.count, blocks_.repeats(1),
                                                 blocks_.repeats(2), activation_.clamp()});
      activation_.finish(micro_, y.data(), rows.count, 0, columns.count);
    });
  }

 private:
  const Microkernels& micro_;
  std::optional<Binary> binary_;
  Epilogue activation_;
  ElementBlocks blocks_;
};

}  // namespace

void add_elementwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ElementwiseJob>("elementwise", {isa}));
}

}  // namespace edgewise::cpu
