#include "compiler/planning.h"

#include "base/notice.h"
#include "exec/executor.h"
#include "plan/tiling.h"

namespace edgewise {

const cpu::Isa& least_isa(const Graph& graph, const cpu::Isa& isa, CpuPrecision precision) {
  const auto has = [&](OpKind linear, OpKind conv) {
    return std::ranges::any_of(graph.nodes, [&](const Node& n) { return n.op.is(linear, conv); });
  };
  const bool has_integers = has(Op::kQLinear, Op::kQConv), has_floats = has(Op::kLinear, Op::kConv);
  const cpu::Isa* least = &isa;
  for (const cpu::Isa* each : isa.lineage()) {
    const bool same_floats = each->has_outer_gemm == isa.has_outer_gemm &&
                             each->narrowest(precision) == isa.narrowest(precision);
    if ((!has_integers || each->dot_form == isa.dot_form) && (!has_floats || same_floats))
      least = each;
  }
  return *least;
}

Plan plan_within_limit(const Graph& graph, const Platform& platform,
                       const std::function<Plan(const Graph&)>& make) {
  const Backend* runnable = platform.isa->micro != nullptr ? platform.cpu : nullptr;
  // The tries do not depend on the limit, so the size that the error gives is sure to be met.
  constexpr int kTries = 8;
  int64_t least = INT64_MAX, largest_tensor = 0;
  for (int i = 0; i < kTries; ++i) {
    Plan plan = in_context<UnsupportedError>(
        "", [&] { return i == 0 ? make(graph) : make(in_bands(graph, largest_tensor)); });
    if (platform.memory_limit == 0 || graph.symbols != nullptr) return plan;
    least = std::min(least, working_bytes(plan.program, runnable, platform.threads));
    if (least <= platform.memory_limit) return plan;
    largest_tensor = (i == 0 ? least : largest_tensor) / 2;
  }
  fail<UnsupportedError>(
      "it needs {} bytes of working memory on {} thread{}, even in tiles, but the limit is {}; "
      "raise the limit, or use smaller inputs",
      least, platform.threads, platform.threads == 1 ? "" : "s", platform.memory_limit);
}

void tell_of_slow_parts(const Graph& graph, const Program& program, bool as_written,
                        const NoticeHandler& handler) {
  const auto is_dequantized = [&](const Node& node) {
    return node.op.as<ops::Convolution>() != nullptr &&
           graph.producer(look_through_view(graph, node.inputs[0]).root, Op::kDequantize) !=
               nullptr;
  };
  const auto first = std::ranges::find_if(graph.nodes, is_dequantized);
  if (!as_written && first != graph.nodes.end()) {
    notify(handler,
           "{} of the layers with quantized inputs, first '{}', run on float kernels and gain no "
           "speed; integer kernels take 8-bit inputs and symmetric weights of up to 8 bits",
           std::ranges::count_if(graph.nodes, is_dequantized), first->name());
  }

  constexpr double kNoticeableNanoseconds = 5e6;
  double total = 0, slow = 0;
  const Step* slowest = nullptr;
  for (const Step& step : program.steps) {
    total += step.nanoseconds;
    if (step.kernel != "reference") continue;
    slow += step.nanoseconds;
    if (slowest == nullptr || step.nanoseconds > slowest->nanoseconds) slowest = &step;
  }
  if (slowest == nullptr || slow < std::max(kNoticeableNanoseconds, total / 2)) return;
  notify(handler,
         "most of the time will go to steps that have no fast kernel, above all '{}' ({} on {}); "
         "`edgewise inspect` lists them as 'reference'",
         slowest->name(), slowest->op.name(), to_string(slowest->output().type));
}

}  // namespace edgewise
