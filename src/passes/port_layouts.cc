#include "passes/axes.h"

#include <numeric>

#include "graph/builder.h"

namespace edgewise {
namespace {

/// The ports that `layouts` makes channels-last.
std::vector<Port*> channels_last(const Graph& graph, std::vector<Port>& ports,
                                 const TensorLayouts& layouts, std::string_view kind) {
  std::vector<Port*> chosen;
  for (const auto& [name, layout] : layouts) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) {
      std::string names;
      for (const Port& each : ports) names += fmt::format(" '{}'", each.name);
      fail<InputError>("a layout is given for '{}', which is not an {}; the model has{}", name,
                       kind, names);
    }
    if (layout == TensorLayout::kNchw) continue;
    require<InputError>(
        graph.type(port->value).rank() >= 3,
        "{} '{}' has the shape {}, and only 3 or more dimensions can be channels-last", kind, name,
        to_string(graph.shape(port->value)));
    chosen.push_back(&*port);
  }
  return chosen;
}

}  // namespace

Graph with_port_layouts(Graph graph, const TensorLayouts& inputs, const TensorLayouts& outputs) {
  if (inputs.empty() && outputs.empty()) return graph;
  Builder builder(graph);
  for (Port* port : channels_last(graph, graph.outputs, outputs, "output")) {
    port->value =
        builder.transpose(port->value, channels_last_order(graph.type(port->value).rank()));
  }
  const auto others = std::ssize(graph.nodes);
  for (Port* port : channels_last(graph, graph.inputs, inputs, "input")) {
    const ValueId inner = port->value;
    const TensorType type = graph.type(inner);
    port->value =
        graph.add_value({{type.dtype, permuted(type.shape, channels_last_order(type.rank()))}});
    graph.nodes.push_back(
        {ops::View{type.shape, Layout::channels_last(type.shape)}, {port->value}, {inner}});
  }
  std::vector<NodeId> order(graph.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + others, order.end());
  return without_dead_code(graph, order);
}

}  // namespace edgewise
