// Makes one node of the heads that attention runs side by side.
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

/// [parts, elements of each], if that takes no copy at run time.
Result stack(Rewriter& r, const std::vector<ValueId>& parts) {
  const TensorType& type = r.type(parts[0]);
  const int64_t count = std::ssize(parts);
  if (!std::ranges::all_of(parts, [&](ValueId x) { return r.type(x) == type; }))
    return std::nullopt;
  if (std::ranges::all_of(parts, [&](ValueId x) { return r.known(x) != nullptr; })) {
    if (is_open(type.shape)) return std::nullopt;
    const Shape row = {1, type.count()};
    std::vector<ValueId> rows;
    rows.reserve(count);
    for (const ValueId part : parts) rows.push_back(r.reshape(part, row));
    const bool same =
        std::ranges::all_of(parts, [&](ValueId x) { return *r.known(x) == *r.known(parts[0]); });
    return same ? r.broadcast(rows[0], {count, type.count()}) : r.concat(rows, 0);
  }

  const Viewed first = r.viewed(parts[0]);
  const Size distance = r.viewed(parts[1]).view.offset() - first.view.offset();
  for (int64_t i = 0; i < count; ++i) {
    const Viewed part = r.viewed(parts[i]);
    if (part.root != first.root || part.view != first.view.shifted(i * distance))
      return std::nullopt;
  }
  if (first.view.modes().full()) return std::nullopt;
  Modes modes = first.view.modes();
  modes.insert(0, {count, distance});
  return r.view(first.root, {count, type.count()}, Layout(modes, first.view.offset()));
}

/// Views [a, b, rest] as [b, a, rest].
ValueId swap_outer_axes(Rewriter& r, ValueId x, Size a, Size b) {
  return r.transpose(r.reshape(x, {a, b, r.type(x).count() / (a * b)}), {1, 0, 2});
}

/// As stack(), for parts that are the same view of the results of like batched matmuls.
Result stack_matmuls(Rewriter& r, const std::vector<ValueId>& parts) {
  const Viewed first = r.viewed(parts[0]);
  const Node* leader = r.private_producer(first.root);
  if (leader == nullptr || !leader->op.is(Op::kAttention, Op::kMatMul) ||
      first.view.modes().full()) {
    return std::nullopt;
  }
  std::vector<std::vector<ValueId>> operands(leader->inputs.size());
  for (const ValueId part : parts) {
    const std::optional<Viewed> result = r.privately_viewed(part);
    const Node* head = result ? r.private_producer(result->root) : nullptr;
    if (head == nullptr || result->view != first.view || r.type(part) != r.type(parts[0]) ||
        head->op != leader->op || head->inputs.size() != operands.size()) {
      return std::nullopt;
    }
    for (size_t i = 0; i < operands.size(); ++i) operands[i].push_back(head->inputs[i]);
  }

  // Heads go inside the batch, as in the batched form.
  const Size heads = std::ssize(parts), batch = r.shape(first.root)[0];
  std::vector<ValueId> inputs;
  for (const std::vector<ValueId>& per_head : operands) {
    const Result stacked = stack(r, per_head);
    if (!stacked) return std::nullopt;
    Shape shape = r.shape(per_head[0]);
    shape[0] *= heads;
    inputs.push_back(r.reshape(swap_outer_axes(r, *stacked, heads, batch), shape));
  }
  const ValueId all = swap_outer_axes(r, r.add(leader->op, inputs), batch, heads);
  Modes modes = first.view.modes();
  modes.insert(0, {heads, r.type(first.root).count()});
  return r.view(all, {heads, first.view.count()}, Layout(modes, first.view.offset()));
}

}  // namespace

Result batch_heads(Rewriter& r, const Node& node) {
  if (node.op != Op::kConcat || node.inputs.size() < 2) return std::nullopt;
  Result stacked = stack(r, node.inputs);
  if (!stacked) stacked = stack_matmuls(r, node.inputs);
  if (!stacked) return std::nullopt;
  const Shape& shape = r.shape(node.outputs[0]);
  const Size outer = element_count(shape.before(node.op.get<ops::Concat>().axis));
  return r.reshape(swap_outer_axes(r, *stacked, std::ssize(node.inputs), outer), shape);
}

}  // namespace edgewise::rules
