#include "api/notice.h"

#include "ops/product.h"
#include "ops/view.h"

namespace edgewise {

void notify(const NoticeHandler& handler, std::string_view text) {
  if (handler) return handler(text);
  fmt::print(stderr, "edgewise: {}\n", text);
}

void tell_of_float_products(const Graph& graph, const NoticeHandler& handler) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) {
    if (weighted::is(node.op) &&
        graph.producer(look_through_view(graph, node.inputs[0]).root, "Dequantize") != nullptr) {
      nodes.push_back(&node);
    }
  }
  if (nodes.empty()) return;
  notify(
      handler,
      fmt::format("{} of the layers with quantized inputs, first '{}', run on float kernels and "
                  "gain no speed; "
                  "integer kernels take 8-bit inputs and symmetric weights of up to 8 bits",
                  nodes.size(), nodes[0]->sources.empty() ? nodes[0]->op : nodes[0]->sources[0]));
}

}  // namespace edgewise
