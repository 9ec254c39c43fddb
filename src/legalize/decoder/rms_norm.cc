#include "legalize/decoder/rules.h"
#include "ops/rows.h"

namespace edgewise::decoder {
namespace {

/// `x` as a power of another value, through roots and reciprocals.
std::pair<ValueId, double> as_power(const Rewriter& r, ValueId x) {
  const Node* node = r.graph().producer(x);
  if (node == nullptr || node->op.activation()) return {x, 1};
  std::optional<double> exponent;
  if (node->op == Op::kSqrt) exponent = 0.5;
  if (node->op == Op::kReciprocal) exponent = -1;
  if (node->op == Op::kPow) exponent = r.scalar(node->inputs[1]);
  const bool inverts = node->op == Op::kDiv && r.scalar(node->inputs[0]) == 1;
  if (!exponent && !inverts) return {x, 1};
  const auto [base, inner] = as_power(r, node->inputs[inverts ? 1 : 0]);
  return {base, inner * exponent.value_or(-1)};
}

/// The ReduceMean and the epsilon that `x` is the sum of.
std::optional<std::pair<const Node*, double>> as_padded_mean(const Rewriter& r, ValueId x) {
  const Node* sum = plain_producer(r, x, Op::kAdd);
  for (size_t i = 0; sum != nullptr && i < 2; ++i) {
    const Node* mean = r.graph().producer(sum->inputs[i], Op::kReduceMean);
    const std::optional<double> epsilon = r.scalar(sum->inputs[1 - i]);
    if (mean != nullptr && epsilon) return {{mean, *epsilon}};
  }
  return std::nullopt;
}

/// For a node whose operand `side` is x.
Result match_rms_norm(Rewriter& r, const Node& node, size_t side) {
  const Viewed x = r.viewed(node.inputs[side]), spread = r.viewed(node.inputs[1 - side]);
  const auto [base, exponent] = as_power(r, spread.root);
  const auto padded = as_padded_mean(r, base);
  if (!padded || exponent != (node.op == Op::kDiv ? 0.5 : -0.5)) return std::nullopt;

  // Elementwise nodes have been hoisted, so this one and the square have one order, which `rows`
  // views.
  const auto [mean, epsilon] = *padded;
  const Shape& matrix = r.shape(mean->inputs[0]);
  const auto [squared, rows] = r.viewed(mean->inputs[0]);
  const Node* square = plain_producer(r, squared, Op::kMul);
  const auto is_x = [&](ValueId factor) {
    return r.viewed(factor).root == x.root && r.viewed(factor).view == x.view;
  };
  if (square == nullptr || !std::ranges::all_of(square->inputs, is_x) || !rows.is_permutation() ||
      rows.count() != x.view.count() || r.dtype(squared) != DType::kFloat32 ||
      spread.view.through(rows) != Layout({Mode{matrix[0], 1}, Mode{matrix[1], 0}})) {
    return std::nullopt;
  }
  const TensorType row{DType::kFloat32, {matrix[1]}};
  const ValueId y = r.add(ops::RmsNorm{epsilon}, {r.view(node.inputs[side], matrix, rows),
                                                  r.filled(row, 1), r.filled(row, 0)});
  return r.view(y, r.shape(node.outputs[0]), rows.inverse());
}

}  // namespace

Result recognise_rms_norm(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kMul, Op::kDiv) || node.op.activation()) return std::nullopt;
  const Result result = match_rms_norm(r, node, 0);
  return result || node.op == Op::kDiv ? result : match_rms_norm(r, node, 1);
}

}  // namespace edgewise::decoder
