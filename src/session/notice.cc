#include "session/notice.h"

#include "ops/convolution.h"
#include "ops/movement.h"

namespace edgewise {

void notify(const NoticeHandler& handler, std::string_view text) {
  if (handler) return handler(text);
  fmt::print(stderr, "edgewise: {}\n", text);
}

void tell_of_slow_steps(const Program& program, const NoticeHandler& handler) {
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
  notify(
      handler,
      fmt::format(
          "most of the time will go to steps that have no fast kernel, above all '{}' ({} on {}); "
          "`edgewise inspect` lists them as 'reference'",
          slowest->sources.empty() ? slowest->op.name() : slowest->sources.back(),
          slowest->op.name(), to_string(slowest->output().type)));
}

void tell_of_float_products(const Graph& graph, const NoticeHandler& handler) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (node.op.as<ops::Convolution>() &&
        graph.producer(look_through_view(graph, node.inputs[0]).root, Op::kDequantize) != nullptr) {
      nodes.push_back(&node);
    }
  }
  if (nodes.empty()) return;
  notify(handler,
         fmt::format("{} of the layers with quantized inputs, first '{}', run on float kernels and "
                     "gain no speed; "
                     "integer kernels take 8-bit inputs and symmetric weights of up to 8 bits",
                     nodes.size(),
                     nodes[0]->sources.empty() ? nodes[0]->op.name() : nodes[0]->sources[0]));
}

}  // namespace edgewise
