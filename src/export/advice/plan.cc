// Advice for Edgewise's own runtimes, read off their plans.
#include "export/advice/advice.h"

namespace edgewise::advice {
namespace {

double milliseconds(const Step& step) { return step.nanoseconds * 1e-6; }

bool computes(const Step& step, const Node& node) {
  if (step.op != Op::kChain) return step.op == node.op.kind() && step.sources == node.sources;
  return node.op.as<ops::Convolution>() && !std::ranges::search(step.sources, node.sources).empty();
}

bool is_transfer(const Step& step) { return step.kernel == "upload" || step.kernel == "download"; }

/// A copy may stand for no node. Then it serves the next step that does, or the last.
std::vector<std::string> names_of(const Program& program, size_t index) {
  const auto is_named = [](const Step& step) { return !step.sources.empty(); };
  const auto next = std::find_if(program.steps.begin() + index, program.steps.end(), is_named);
  if (next != program.steps.end()) return next->sources;
  const auto last = std::find_if(program.steps.rbegin(), program.steps.rend(), is_named);
  return last != program.steps.rend() ? last->sources : std::vector<std::string>{};
}

Finding surviving_copy(const Step& step) {
  const bool at_input = step.inputs[0].space == Space::kInput;
  const bool at_output = step.output().space == Space::kOutput;
  Finding finding{.kind = "transpose", .source = kCostModel, .cost_ms = milliseconds(step)};
  if (at_input || at_output) {
    const std::string_view port = at_input ? "input" : "output";
    finding.reason = fmt::format("An {} is copied, since the kernel prefers another layout.", port);
    finding.cure = fmt::format(
        "Keep the {0} in that layout. For an image, compile with --{0}-layout NAME=nhwc.", port);
  } else {
    finding.reason = "A transpose, slice or concatenation is a copy: no kernel reads through it.";
    finding.cure = "Keep the axes in one order here, or fold the move into neighbouring weights.";
  }
  return finding;
}

std::optional<Finding> examine_step(const Graph& graph, const Step& step, int64_t lanes) {
  if (step.is_copy()) return is_transfer(step) ? std::nullopt : std::optional(surviving_copy(step));
  if (step.kernel == "reference") {
    return Finding{
        .kind = "reference-kernel",
        .reason = fmt::format("{} on {} has no fast kernel, and runs on its plain reference.",
                              step.op.name(), name_of(step.inputs[0].type.dtype)),
        .source = kCostModel,
        .cure = "Express it in common float32 operators, or register a custom operator.",
        .cost_ms = milliseconds(step)};
  }
  if (is_transcendental(step.op)) {
    return Finding{
        .kind = "unfused-activation",
        .reason = fmt::format("{} is a pass of its own over its tensor.", step.op.name()),
        .source = kCostModel,
        .cure = "Put it right after a convolution or a linear layer that nothing else reads.",
        .remedy = Remedy::kRetrain,
        .cost_ms = milliseconds(step)};
  }
  const auto node =
      std::ranges::find_if(graph.nodes, [&](const Node& n) { return computes(step, n); });
  if (node == graph.nodes.end() ||
      !(node->op.as<ops::Convolution>() || node->op.as<ops::QConvolution>())) {
    return std::nullopt;
  }
  return odd_channels(graph, *node, lanes, milliseconds(step), kCostModel);
}

}  // namespace

void examine_plan(const Graph& graph, const Program& program, int64_t lanes, Advice& advice) {
  for (size_t i = 0; i < program.steps.size(); ++i) {
    advice.estimated_ms += milliseconds(program.steps[i]);
    if (std::optional<Finding> finding = examine_step(graph, program.steps[i], lanes)) {
      finding->nodes = names_of(program, i);
      advice.findings.push_back(std::move(*finding));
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
    for (const auto* operands : {&node.inputs, &node.outputs}) {
      for (const ValueId x : *operands) {
        if (graph.constant(x) != nullptr) continue;
        nanoseconds += handover.nanoseconds +
                       handover.nanoseconds_per_byte * static_cast<double>(graph.type(x).bytes());
      }
    }
    advice.findings.push_back(
        {.kind = node.op == Op::kCustom ? "custom-operator" : "unsupported-operator",
         .nodes = names_at(graph, node.outputs[0]),
         .reason =
             fmt::format("The GPU hands a node to the CPU and waits for it: {}.", verdict.reason),
         .source = kCostModel,
         .cure = "Express it in other operators, or move it to the start or the end of the model.",
         .cost_ms = nanoseconds * 1e-6});
  }
}

}  // namespace edgewise::advice
