// Finds attention, however its scale, its masks and its transposes are written.

#include "ops/matmul.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

/// Strips multiplications and divisions by a scalar off `x`, and gathers them in `scale`.
ValueId strip_scale(const Rewriter& r, ValueId x, double& scale) {
  for (const Node* node = nullptr; (node = r.private_producer(x)) != nullptr;) {
    if (!node->op.is(Op::kMul, Op::kDiv) || node->op.activation()) break;
    const size_t side = node->op == Op::kMul && r.scalar(node->inputs[0]) ? 0 : 1;
    const std::optional<double> number = r.scalar(node->inputs[side]);
    if (!number) break;
    scale *= node->op == Op::kMul ? *number : 1 / *number;
    x = node->inputs[1 - side];
  }
  return x;
}

/// The same, looking through a view.
ValueId strip_viewed_scale(Rewriter& r, ValueId x, double& scale) {
  const std::optional<Viewed> operand = r.privately_viewed(x);
  return operand ? r.view(strip_scale(r, operand->root, scale), r.shape(x), operand->view) : x;
}

/// scale * matmul + the sum of the masks. See the primitive for `fill` and `cutoff`.
struct Scores {
  const Node* matmul = nullptr;
  double scale = 1;
  std::vector<ValueId> masks;
  std::optional<double> fill;
  std::optional<double> cutoff;
};

/// A number this low swallows any score that is added to it.
constexpr double kSwallowing = -1e20;

/// Applies `change` to a mask before it is broadcast over heads and queries.
template <typename Change>
ValueId change_mask(Rewriter& r, ValueId mask, const Change& change) {
  const auto [root, view] = r.viewed(mask);
  return r.view(change(root), r.shape(mask), view);
}

ValueId with_scalar(Rewriter& r, OpKind op, ValueId mask, double scalar) {
  return change_mask(r, mask, [&](ValueId x) { return r.with_scalar(op, x, scalar); });
}

/// Whether adding minus infinity to `mask` is sure to give minus infinity.
bool is_below_infinity(const Rewriter& r, ValueId mask) {
  if (const Tensor* known = r.known(mask)) {
    const Layout& stored = known->layout();
    for (int64_t i = stored.first_position(); i < stored.end_position(); ++i) {
      if (!(load_float(known->dtype(), known->storage(), i) < HUGE_VAL)) return false;
    }
    return true;
  }
  const Node* where = r.graph().producer(r.viewed(mask).root, Op::kWhere);
  return where != nullptr && std::ranges::all_of(std::span(where->inputs).last(2), [&](ValueId x) {
           return r.known(x) != nullptr && is_below_infinity(r, x);
         });
}

/// Takes in a Where that keeps the scores on `side` of `condition`, and puts `number` elsewhere.
bool take_where(Rewriter& r, Scores& scores, ValueId condition, size_t side, double number) {
  if (!scores.masks.empty() && number != -HUGE_VAL) return false;
  // A number that swallows a score can stand in the mask, among whatever else is added.
  const bool swallows = number <= kSwallowing;
  if (!swallows) scores.fill = number;
  if (swallows) scores.cutoff = std::max(number / 2, scores.cutoff.value_or(-HUGE_VAL));
  const auto select = [&](ValueId flags, ValueId kept) {
    const ValueId hidden = r.filled(r.type(kept), swallows ? number : -HUGE_VAL);
    return r.add(Op::kWhere, {flags, side == 0 ? kept : hidden, side == 0 ? hidden : kept});
  };
  bool is_selected = false;
  for (ValueId& mask : scores.masks) {
    if (is_below_infinity(r, mask)) continue;
    mask = select(condition, mask);
    is_selected = true;
  }
  if (is_selected) return true;
  scores.masks.push_back(change_mask(r, condition, [&](ValueId flags) {
    return select(flags, r.filled({DType::kFloat32, r.shape(flags)}, 0));
  }));
  return true;
}

std::optional<Scores> find_scores(Rewriter& r, ValueId x, int depth = 0);

/// Follows operand `side` of `node` to the matmul, and takes in what `node` does to the scores.
std::optional<Scores> find_masked_scores(Rewriter& r, const Node& node, size_t side, int depth) {
  const bool selects = node.op == Op::kWhere;
  const ValueId other = node.inputs[selects ? 2 - side : 1 - side];
  const std::optional<double> number = r.scalar(other);
  const bool swallows = number && *number <= kSwallowing;
  const bool fits = node.op == Op::kAdd || (node.op == Op::kSub && side == 0) ||
                    (node.op == Op::kMax && swallows) || (selects && number);
  std::optional<Scores> scores =
      fits ? find_scores(r, node.inputs[side + (selects ? 1 : 0)], depth + 1) : std::nullopt;
  if (!scores || scores->fill) return std::nullopt;

  if (selects) {
    if (!take_where(r, *scores, node.inputs[0], side, *number)) return std::nullopt;
  } else if (node.op == Op::kMax) {
    if (scores->masks.size() != 1) return std::nullopt;
    scores->masks[0] = with_scalar(r, Op::kMax, scores->masks[0], *number);
    if (scores->cutoff) scores->cutoff = std::max(*scores->cutoff, *number / 2);
  } else {
    scores->masks.push_back(node.op == Op::kSub ? with_scalar(r, Op::kMul, other, -1) : other);
  }
  return scores;
}

std::optional<Scores> find_scores(Rewriter& r, ValueId x, int depth) {
  constexpr int kDeepest = 3;
  double scale = 1;
  const Node* node = r.private_producer(strip_scale(r, x, scale));
  if (node == nullptr || node->op.activation()) return std::nullopt;
  if (node->op == Op::kMatMul) return Scores{node, scale};
  if (depth == kDeepest || node->inputs.size() < 2 || !(scale > 0)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    std::optional<Scores> scores = find_masked_scores(r, *node, side, depth);
    if (!scores) continue;
    if (scale == 1) return scores;
    scores->scale *= scale;
    if (scores->fill) *scores->fill *= scale;
    if (scores->cutoff) *scores->cutoff *= scale;
    for (ValueId& mask : scores->masks) mask = with_scalar(r, Op::kMul, mask, scale);
    return scores;
  }
  return std::nullopt;
}

/// The Softmax that makes `x`. Exporters may guard it with Where(IsNaN(p), 0, p), so that a query
/// whose keys are all masked gives zeros; that sets `guarded`.
const Node* find_softmax(const Rewriter& r, ValueId x, bool& guarded) {
  const Node* where = r.private_producer(x, Op::kWhere);
  if (where == nullptr) return r.private_producer(x, Op::kSoftmax);
  const ValueId p = where->inputs[2];
  const Node* negation = r.private_producer(where->inputs[0], Op::kEqual);
  const Node* test =
      negation != nullptr ? r.private_producer(negation->inputs[0], Op::kEqual) : nullptr;
  guarded = test != nullptr && r.scalar(negation->inputs[1]) == 0 &&
            test->inputs == std::vector{p, p} && r.scalar(where->inputs[1]) == 0 &&
            r.readers(p) == 3;
  return guarded ? r.graph().producer(p, Op::kSoftmax) : nullptr;
}

/// Matches a MatMul whose operand `side` holds the probabilities. Only the roles of the axes
/// matter: either matmul may be written transposed, with any views in between.
Result match_attention(Rewriter& r, const Node& node, size_t side) {
  const Dims swapped_axes = {0, 2, 1};
  const auto oriented = [&](ValueId x, bool swap) {
    return swap ? r.transpose(x, swapped_axes) : x;
  };
  const std::optional<Viewed> operand = r.privately_viewed(node.inputs[side]);
  bool guarded = false;
  const Node* softmax = operand ? find_softmax(r, operand->root, guarded) : nullptr;
  const auto rows = softmax != nullptr ? r.privately_viewed(softmax->inputs[0]) : std::nullopt;
  const std::optional<Scores> scores = rows ? find_scores(r, rows->root) : std::nullopt;
  if (!scores) return std::nullopt;

  // The probabilities, as [batch, query, key], must be the softmax's rows...
  const Viewed probabilities = r.viewed(oriented(node.inputs[side], side == 1));
  const Shape shape = permuted(r.shape(node.inputs[side]), side == 1 ? swapped_axes : all_axes(3));
  const auto split = probabilities.view.rows(shape[2]);
  if (probabilities.root != operand->root || r.shape(operand->root)[1] != shape[2] || !split ||
      !split->within.is_identity() || !probabilities.view.is_permutation()) {
    return std::nullopt;
  }
  // ...and the first matmul, or its transpose.
  const Shape& matmul = r.shape(scores->matmul->outputs[0]);
  const std::optional<Layout> in_matmul = rows->view.through(probabilities.view);
  const bool swapped = matmul != shape || in_matmul != Layout::identity(element_count(matmul));
  if (swapped && (permuted(matmul, swapped_axes) != shape ||
                  in_matmul != Layout::transpose(matmul, swapped_axes))) {
    return std::nullopt;
  }

  double scale = scores->scale;
  const ValueId left = strip_viewed_scale(r, scores->matmul->inputs[0], scale);
  const ValueId right = oriented(strip_viewed_scale(r, scores->matmul->inputs[1], scale), true);
  std::vector<ValueId> inputs = {swapped ? right : left, swapped ? left : right,
                                 oriented(node.inputs[1 - side], side == 1)};
  for (const ValueId mask : scores->masks) {
    if (inputs.size() == attention::kMask) {
      inputs.push_back(oriented(mask, swapped));
    } else {
      inputs.back() = r.add(Op::kAdd, {inputs.back(), oriented(mask, swapped)});
    }
  }
  const ops::Attention op{scale, scores->fill, scores->cutoff, guarded};
  return oriented(r.add(op, inputs), side == 1);
}

}  // namespace

Result recognise_attention(Rewriter& r, const Node& node) {
  if (node.op != Op::kMatMul || r.dtype(node.outputs[0]) != DType::kFloat32) return std::nullopt;
  const Result result = match_attention(r, node, 0);
  return result ? result : match_attention(r, node, 1);
}

}  // namespace edgewise::rules
