// Linear, which includes every 1x1 convolution.
#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

class LinearJob final : public Job {
 public:
  struct Problem {
    Rows input;
    Results results;
  };

  static bool computes(const Step& step) { return is_weighted(step, "Linear"); }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const Step& step = request.step;
    return {weighted_candidate(step, packed_in_panels(variant, step.inputs[kWeights]))};
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Rows> input = Rows::of(step.inputs[kInput]);
    const std::optional<Results> results = Results::of(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return WeightedProduct::cycles(variant, step);
  }

  LinearJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : input_(problem.input),
        product_(variant, step, problem.results, {{0, step.inputs[kInput].shape()[1]}}),
        tile_height_(variant.tile_height()),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range panels = grid_.columns_of(task);
    for_each_block(grid_.rows_of(task), product_.block_rows(), tile_height_, [&](Range rows) {
      RowTable<const float> inputs;
      input_.point(call.operand<const float>(kInput), rows, inputs.data());
      product_.run(call, inputs.data(), rows, panels);
    });
  }

 private:
  Grid share_out(const Workload& workload) const {
    const int64_t rows = input_.starts.count(), tasks = workload.tasks(8);
    if (product_.splits_columns()) {
      const Split panels(product_.panels(), tasks);
      const bool even = panels.parts() % workload.threads == 0 || panels.parts() >= tasks;
      return {Split(rows, even ? 1 : workload.threads), panels, true};
    }
    // Each task reads all the weights, so it should have a block's worth of rows.
    const int64_t blocks = round_up(ceil_div(rows, product_.block_rows()), workload.threads);
    return {Split(rows, std::min(tasks, blocks), tile_height_), Split(product_.panels(), 1)};
  }

  Rows input_;
  WeightedProduct product_;
  int64_t tile_height_;
  Grid grid_;
};

}  // namespace

void add_linear(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<LinearJob>(kernels, "linear", isa);
}

}  // namespace edgewise::cpu
