#include "ops/movement.h"

namespace edgewise {
namespace {

Modes pair_up(std::span<const int64_t> numbers) {
  Modes modes;
  for (size_t i = 0; i + 1 < numbers.size(); i += 2) modes.push_back({numbers[i], numbers[i + 1]});
  return modes;
}

}  // namespace

Attributes view_attributes(const Shape& shape, const Layout& view) {
  return {{"shape", to_ints(shape)}, {"modes", flatten_modes(view)}, {"offset", view.offset()}};
}

Layout view_of(const Attributes& attributes) {
  return Layout(pair_up(attributes.ints("modes")), attributes.integer("offset"));
}

Viewed look_through_view(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value, "View");
  if (node == nullptr) return {value, Layout::identity(graph.type(value).count())};
  return {node->inputs[0], view_of(node->attributes)};
}

Layout checked_layout(std::span<const int64_t> modes, int64_t offset, int64_t count,
                      int64_t limit) {
  // Bounding each number first keeps the arithmetic on them from overflowing.
  const Modes pairs = pair_up(modes);
  InlineVector<int64_t, kMaxModes> extents;
  bool valid = modes.size() % 2 == 0 && offset >= 0 && offset <= limit;
  for (const Mode& mode : pairs) {
    extents.push_back(mode.extent);
    const int64_t longest = mode.extent > 1 ? limit / (mode.extent - 1) : limit + 1;
    valid = valid && mode.stride >= -longest && mode.stride <= longest;
  }
  require(valid && element_count(extents) == count, "a layout does not fit its tensor");
  const Layout layout(pairs, offset);
  require(count == 0 || (layout.first_position() >= 0 && layout.end_position() <= limit),
          "a layout reaches outside its tensor");
  return layout;
}

Ints flatten_modes(const Layout& layout) {
  Ints numbers;
  for (const Mode& mode : layout.modes()) numbers.insert(numbers.end(), {mode.extent, mode.stride});
  return numbers;
}

}  // namespace edgewise
