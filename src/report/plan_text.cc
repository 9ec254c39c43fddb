#include "report/plan_text.h"

#include "base/shape.h"
#include "edgewise/tensor_data.h"

namespace edgewise {
namespace {

double estimated_ms(const PlanSummary& plan) {
  double ms = 0;
  for (const StepSummary& step : plan.steps) ms += step.estimated_ms;
  return ms;
}

/// Puts the inputs and outputs before the table of `steps`, and the totals after it.
std::string around(const PlanSummary& plan, const std::string& steps) {
  std::string text;
  for (const TensorInfo& input : plan.inputs) text += labelled("input", to_text(input));
  for (const TensorInfo& output : plan.outputs) text += labelled("output", to_text(output));
  text += fmt::format(
      "\n{}\n"
      "steps    {}, of which {} only copy\n"
      "work     {} MMAC, an estimated {:.3f} ms on one thread with {} kernels\n"
      "memory   arena {} MB (peak live {} MB), scratch {} MB, weights {} MB\n",
      steps, plan.steps.size(), std::ranges::count(plan.steps, true, &StepSummary::copy),
      millions(plan.macs), estimated_ms(plan), without_controls(plan.cpu),
      millions(plan.arena_bytes), millions(plan.peak_live_bytes), millions(plan.scratch_bytes),
      millions(plan.weight_bytes));
  if (plan.device_bytes > 0) text += "gpu      tensors " + millions(plan.device_bytes) + " MB\n";
  for (const std::string& why : plan.fallbacks) text += "fallback " + without_controls(why) + '\n';
  return text;
}

}  // namespace

std::string sources_of(const StepSummary& step, std::string_view otherwise) {
  if (step.nodes.empty()) return std::string(otherwise);
  const std::string& first = step.nodes.front();
  return step.nodes.size() == 1 ? first : fmt::format("{} +{}", first, step.nodes.size() - 1);
}

std::string kernel_of(const StepSummary& step) {
  return (step.runtime == "cpu" ? "" : step.runtime + ':') + step.kernel +
         (step.precision == "float32" ? "" : " (" + step.precision + ')');
}

TableRow work_cells(const PlanSummary& plan, size_t index) {
  const StepSummary& step = plan.steps[index];
  const std::string tiles = step.tiles == 1 ? "" : fmt::format("{}x", step.tiles);
  return {{"#", std::to_string(index), kRight},
          {"kernel", kernel_of(step)},
          {"output", tiles + to_string(std::span(step.shape))},
          {"MMAC", millions(step.macs), kRight},
          {"MB", millions(step.bytes), kRight}};
}

std::string to_text(const TensorInfo& tensor) {
  return fmt::format("'{}' {}", tensor.name, type_name(tensor.dtype, tensor.shape));
}

std::string plan_table(const PlanSummary& plan) {
  Table table;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    table.add(work_cells(plan, i), {{"est. ms", fixed(plan.steps[i].estimated_ms, 3), kRight},
                                    {"source nodes", sources_of(plan.steps[i])}});
  }
  return around(plan, table.text());
}

std::string plan_explanation(const PlanSummary& plan) {
  const double scale = estimated_ms(plan) / 10;
  const auto cells = [&](const std::string& kernel, const auto& choice, std::string_view copies) {
    return TableRow{{"choice, and runners-up", kernel},
                    {"layout", choice.layout},
                    {"ms", format_ms(choice.estimated_ms, scale), kRight},
                    {"conversions", copies, kRight},
                    {"cost is", choice.measured ? "measured" : "modelled"}};
  };
  Table table;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const StepSummary& step = plan.steps[i];
    TableRow chosen = cells(kernel_of(step), step, "");
    chosen.emplace_back("source nodes", sources_of(step));
    table.add({{"#", std::to_string(i), kRight}}, chosen);
    for (const RunnerUpSummary& other : step.runners_up) {
      const char* sign = other.conversion_ms < 0 ? "" : "+";
      table.add(cells("  " + other.kernel, other, sign + format_ms(other.conversion_ms, scale)));
    }
  }
  return around(plan, table.text() +
                          "\nTimes are for one thread. 'conversions' is what a runner-up would add "
                          "in layout copies.\n");
}

}  // namespace edgewise
