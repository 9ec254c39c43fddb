// Activations and arithmetic, in any layout. Broadcasts are read in place.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/epilogue.h"
#include "backends/cpu/parts/offers.h"
#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {
namespace {

/// An activation's second pass finds this many elements still in the first-level cache.
constexpr int64_t kBlockElements = 4096;

std::optional<Binary> binary_of(std::string_view op) {
  constexpr std::array<std::string_view, static_cast<int>(Binary::kCount)> kNames = {
      "Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"};
  const auto* name = std::ranges::find(kNames, op);
  if (name == kNames.end()) return std::nullopt;
  return static_cast<Binary>(name - kNames.begin());
}

std::optional<Epilogue> activation_of(const Step& step) {
  return binary_of(step.op) ? Epilogue::fused_in(step.attributes)
                            : Epilogue::of(Activation::of(step.op, step.attributes));
}

class ElementwiseJob final : public Job {
 public:
  /// Operand 0 of the loops is the output.
  struct Problem {
    LoopNest rows;
    Loop columns;
  };

  static bool computes(const Step& step) {
    return (binary_of(step.op) || is_activation(step.op)) && is_plain_float(step) &&
           activation_of(step);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_offered_layouts(request, request.step.inputs.size());
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    InlineVector<Layout, kMaxLoopOperands> layouts = {step.output().layout};
    for (const Operand& input : step.inputs) {
      if (input.packed_shape) return std::nullopt;
      layouts.push_back(input.layout);
    }
    std::optional<LoopNest> nest = LoopNest::over(layouts);
    if (!nest) return std::nullopt;
    const Loop columns = nest->take_innermost();
    for (size_t i = 0; i < layouts.size() && columns.extent > 1; ++i) {
      const bool may_repeat = i > 0 && step.inputs.size() == 2;
      if (columns.strides[i] != 1 && !(may_repeat && columns.strides[i] == 0)) return std::nullopt;
    }
    return Problem{*nest, columns};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const double operations = 2 + activation_of(step)->operations();
    const int64_t columns = problem.columns.extent + 2 * variant.isa.lanes;
    return overlapped(row_cycles(variant.isa, problem.rows.count(), columns, operations),
                      traffic_cycles(variant.isa, step));
  }

  ElementwiseJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : micro_(*variant.isa.micro),
        binary_(binary_of(step.op)),
        activation_(*activation_of(step)),
        columns_(problem.columns),
        rows_{Rows::of_loops(problem.rows, 0), Rows::of_loops(problem.rows, 1),
              Rows::of_loops(problem.rows, 2)},
        grid_(Grid::by_rows(problem.rows.count(), columns_.extent, workload.tasks(), kLine)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range columns = grid_.columns_of(task);
    const int64_t height = std::clamp<int64_t>(kBlockElements / columns.count, 1, kMaxRows);
    for_each_block(grid_.rows_of(task), height, 1, [&](const Range& rows) {
      for_each_block(columns, kBlockElements, kLine,
                     [&](const Range& part) { run_block(call, rows, part); });
    });
  }

 private:
  static constexpr int64_t kLine = 16;

  void run_block(const Call& call, const Range& rows, const Range& columns) const {
    RowTable<float> y;
    RowTable<const float> a, b;
    const Positions& strides = columns_.strides;
    rows_[0].point(call.output() + columns.first, rows, y.data());
    rows_[1].point(call.operand<const float>(0) + columns.first * strides[1], rows, a.data());
    if (!binary_)
      return activation_.apply(micro_, a.data(), y.data(), rows.count, 0, columns.count);
    rows_[2].point(call.operand<const float>(1) + columns.first * strides[2], rows, b.data());
    micro_.binary[static_cast<int>(*binary_)]({rows.count, a.data(), b.data(), y.data(),
                                               columns.count, strides[1] == 0, strides[2] == 0,
                                               activation_.clamp()});
    activation_.finish(micro_, y.data(), rows.count, 0, columns.count);
  }

  const Microkernels& micro_;
  std::optional<Binary> binary_;
  Epilogue activation_;
  Loop columns_;
  std::array<Rows, kMaxLoopOperands> rows_;
  Grid grid_;
};

}  // namespace

void add_elementwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ElementwiseJob>("elementwise", {isa}));
}

}  // namespace edgewise::cpu
