#include "quantize/channels.h"

#include "ops/movement.h"

namespace edgewise::quant {

Channels Channels::of(const Shape& shape) {
  if (shape.size() < 2 || shape[1] == 1) return {};
  return {shape[1], element_count(shape.from(2))};
}

std::optional<Channels> Channels::from_map(const Layout& map) {
  Channels found;
  for (const Mode& mode : map.modes()) {
    if (mode.stride != 0) found = {mode.extent, 1};
    if (mode.stride == 0 && found.count > 1) found.stride *= mode.extent;
  }
  return found.map(map.count()) == map ? std::optional(found) : std::nullopt;
}

Layout Channels::map(int64_t elements) const {
  return {Mode{elements / (count * stride), 0}, Mode{count, 1}, Mode{stride, 0}};
}

std::optional<Channels> viewed_channels(const Graph& graph, ValueId value, Channels in_root) {
  const Node* view = graph.producer(value, Op::kView);
  if (view == nullptr) return in_root;
  const ValueId source = view->inputs[0];
  const std::optional<Channels> before = viewed_channels(graph, source, in_root);
  if (!before) return std::nullopt;
  const std::optional<Layout> map =
      before->map(graph.type(source).count()).through(view_of(view->op));
  const std::optional<Channels> after = map ? Channels::from_map(*map) : std::nullopt;
  return after && after->count == in_root.count ? after : std::nullopt;
}

}  // namespace edgewise::quant
