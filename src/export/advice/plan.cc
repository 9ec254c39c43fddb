// Advice for Edgewise's own runtimes, read off their plans.
#include "export/advice/advice.h"

namespace edgewise::advice {
namespace {

double milliseconds(const Step& step) { return step.nanoseconds * 1e-6; }

bool computes(const Step& step, const Node& node) {
  if (step.op != Op::kChain) return step.op == node.op.kind() && step.sources == node.sources;
  return node.op.as<ops::Convolution>() && !std::ranges::search(step.sources, node.sources).empty();
}

/// A copy may stand for no node. Then it serves the next step that does, or the last.
std::vector<std::string> names_of(const Program& program, size_t index) {
  const auto is_named = [](const Step& step) { return !step.sources.empty(); };
  const auto next = std::find_if(program.steps.begin() + index, program.steps.end(), is_named);
  if (next != program.steps.end()) return next->sources;
  const auto last = std::find_if(program.steps.rbegin(), program.steps.rend(), is_named);
  return last != program.steps.rend() ? last->sources : std::vector<std::string>{};
}

void add_copy(const Step& step, const std::vector<std::string>& names, Advice& advice) {
  const bool at_input = step.inputs[0].space == Space::kInput;
  if (!at_input && step.output().space != Space::kOutput) {
    return Check{"transpose"}.report(
        advice, names, "A transpose, slice or concatenation is a copy: no kernel reads through it.",
        "Keep the axes in one order here, or fold the move into neighbouring weights.",
        milliseconds(step));
  }
  const std::string_view port = at_input ? "input" : "output";
  Check{"transpose"}.report(
      advice, names, fmt::format("An {} is copied, since the kernel prefers another layout.", port),
      fmt::format("Keep the {0} in that layout. For an image, compile with --{0}-layout NAME=nhwc.",
                  port),
      milliseconds(step));
}

}  // namespace

void examine_plan(const Graph& graph, const Program& program, int64_t lanes, Advice& advice) {
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    const double ms = milliseconds(step);
    advice.estimated_ms += ms;
    if (step.is_copy()) {
      if (step.kernel != "upload" && step.kernel != "download")
        add_copy(step, names_of(program, i), advice);
    } else if (step.kernel == "reference") {
      Check{"reference-kernel"}.report(
          advice, names_of(program, i),
          fmt::format("{} on {} has no fast kernel, and runs on its plain reference.",
                      step.op.name(), name_of(step.inputs[0].type.dtype)),
          "Express it in common float32 operators, or register a custom operator.", ms);
    } else if (is_transcendental(step.op)) {
      Check{"unfused-activation", kCostModel, Remedy::kRetrain}.report(
          advice, names_of(program, i),
          fmt::format("{} is a pass of its own over its tensor.", step.op.name()),
          "Put it right after a convolution or a linear layer that nothing else reads.", ms);
    } else {
      const auto node =
          std::ranges::find_if(graph.nodes, std::bind_front(computes, std::cref(step)));
      if (node != graph.nodes.end()) add_odd_channels(graph, *node, lanes, ms, kCostModel, advice);
    }
  }
}

void examine_fallbacks(const Graph& graph, const Program& program, const Runtime& runtime,
                       Advice& advice) {
  const Handover handover = runtime.handover();
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kView) continue;
    const Verdict verdict = runtime.judge(graph, node);
    if (verdict.nanoseconds) continue;
    double nanoseconds = 0;
    for (const Step& step : program.steps)
      nanoseconds += computes(step, node) ? step.nanoseconds : 0;
    for (const ValueId x : values_of(node)) {
      if (graph.constant(x) != nullptr) continue;
      nanoseconds += handover.nanoseconds +
                     handover.nanoseconds_per_byte * static_cast<double>(graph.type(x).bytes());
    }
    Check{node.op == Op::kCustom ? "custom-operator" : "unsupported-operator"}.report(
        advice, names_at(graph, node.outputs[0]),
        fmt::format("The GPU hands a node to the CPU and waits for it: {}.", verdict.reason),
        "Express it in other operators, or move it to the start or the end of the model.",
        nanoseconds * 1e-6);
  }
}

}  // namespace edgewise::advice
