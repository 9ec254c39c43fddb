#include "legalize/norms.h"

#include <cmath>

#include "base/float16.h"

namespace edgewise::rules {
namespace {

/// What `node` squares, if it does.
Result squared_by(const Rewriter& r, const Node* node) {
  const bool squares = node != nullptr && !node->op.activation() &&
                       ((node->op == Op::kMul && node->inputs[0] == node->inputs[1]) ||
                        (node->op == Op::kPow && r.scalar(node->inputs[1]) == 2));
  return squares ? Result(node->inputs[0]) : std::nullopt;
}

}  // namespace

Result scale_squares(Rewriter& r, const Node& node) {
  const Node* sum = node.op == Op::kSqrt ? r.graph().producer(node.inputs[0], Op::kAdd) : nullptr;
  if (sum == nullptr || sum->op.activation()) return std::nullopt;
  const size_t side = r.scalar(sum->inputs[0]) ? 0 : 1;
  const double floor = std::sqrt(r.scalar(sum->inputs[side]).value_or(0));
  const Node* reduction = r.graph().producer(sum->inputs[1 - side]);
  if (!(floor >= kSmallestNormalHalf) || reduction == nullptr ||
      !reduction->op.is(Op::kReduceMean, Op::kReduceSum)) {
    return std::nullopt;
  }
  const Viewed squares = r.viewed(reduction->inputs[0]);
  const Result x = squared_by(r, r.graph().producer(squares.root));
  if (!x) return std::nullopt;

  const auto squared = [&](ValueId y) { return r.add(Op::kMul, {y, y}); };
  const ValueId rows = r.view(*x, r.shape(reduction->inputs[0]), squares.view);
  const ValueId largest = r.add(Op::kReduceMax, {r.add(Op::kAbs, {rows})});
  const ValueId scale = r.with_scalar(Op::kMax, largest, floor);
  const ValueId reduced = r.add(reduction->op, {squared(r.elementwise(Op::kDiv, {rows, scale}))});
  const ValueId epsilon = squared(r.add(Op::kDiv, {r.filled(r.type(scale), floor), scale}));
  return r.add(Op::kMul, {r.add(Op::kSqrt, {r.add(Op::kAdd, {reduced, epsilon})}), scale});
}

}  // namespace edgewise::rules
