// Functions that exporters write as several nodes.
#include <numbers>

#include "ops/rows.h"
#include "passes/rules.h"

namespace edgewise::rules {
namespace {

/// Exporters write constants such as 1/sqrt(2) with anything from six to nine digits, or as many
/// as float16 holds.
bool near(double value, double expected, DType dtype) {
  return std::abs(value - expected) <=
         (dtype == DType::kFloat16 ? 1e-3 : 4e-6) * std::abs(expected);
}

/// The node that makes `x`, if it is a plain `op`, with no activation fused in.
const Node* plain(const Rewriter& r, ValueId x, OpKind op) {
  const Node* node = r.graph().producer(x, op);
  return node != nullptr && !node->op.activation() ? node : nullptr;
}

/// coefficient * factors[0] * factors[1] * ...
struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;
};

/// Flattens multiplications. It stops at values that something else reads, which must stay.
void collect_factors(const Rewriter& r, ValueId x, Product& product, int depth = 0) {
  constexpr int kDeepest = 4;
  const bool open = depth == 0 || (depth < kDeepest && r.readers(x) == 1);
  const Node* mul = open ? plain(r, x, Op::kMul) : nullptr;
  const Node* div = open ? plain(r, x, Op::kDiv) : nullptr;
  if (const std::optional<double> value = r.scalar(x)) {
    product.coefficient *= *value;
  } else if (mul != nullptr) {
    for (const ValueId input : mul->inputs) collect_factors(r, input, product, depth + 1);
  } else if (div != nullptr && r.scalar(div->inputs[1])) {
    product.coefficient /= *r.scalar(div->inputs[1]);
    collect_factors(r, div->inputs[0], product, depth + 1);
  } else {
    product.factors.push_back(x);
  }
}

/// The coefficients of x^0 to x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

/// `value` as a polynomial in `x`, if it is one.
std::optional<Cubic> as_cubic(const Rewriter& r, ValueId value, ValueId x, int depth = 0) {
  constexpr int kDeepest = 6;
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> number = r.scalar(value)) return Cubic{*number};
  const Node* node = r.graph().producer(value);
  if (node == nullptr || depth == kDeepest || node->inputs.size() != 2 || node->op.activation()) {
    return std::nullopt;
  }
  std::optional<Cubic> a = as_cubic(r, node->inputs[0], x, depth + 1);
  const std::optional<Cubic> b = a ? as_cubic(r, node->inputs[1], x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->op == Op::kMul) return times(*a, *b);
  if (node->op == Op::kDiv && r.scalar(node->inputs[1])) return times(*a, {1 / (*b)[0]});
  if (node->op != Op::kAdd) return std::nullopt;
  for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
  return a;
}

/// The other operand of `node`, and the number, if one of its two operands is a scalar.
std::optional<std::pair<ValueId, double>> split_scalar(const Rewriter& r, const Node* node) {
  for (size_t i = 0; i < 2 && node != nullptr; ++i) {
    if (const auto number = r.scalar(node->inputs[i])) return {{node->inputs[1 - i], *number}};
  }
  return std::nullopt;
}

/// The activation that is coefficient * x * gate, if there is one.
Activation gated_activation(const Rewriter& r, double coefficient, ValueId x, ValueId gate) {
  double offset = 0;
  if (const auto sum = split_scalar(r, plain(r, gate, Op::kAdd))) std::tie(gate, offset) = *sum;
  // x * (k * f + c) is k * x * (f + c / k).
  if (const auto scaled = split_scalar(r, plain(r, gate, Op::kMul));
      scaled && offset != 0 && r.readers(gate) == 1) {
    gate = scaled->first;
    coefficient *= scaled->second;
    offset /= scaled->second;
  }
  const DType dtype = r.dtype(x);
  const Node* node = r.private_producer(gate);
  if (node == nullptr || !node->op.as<Activation>()) return {};
  const std::optional<Cubic> argument = as_cubic(r, node->inputs[0], x);
  if (!argument || (*argument)[2] != 0) return {};
  const double constant = (*argument)[0], slope = (*argument)[1], cube = (*argument)[3];
  const Activation f = node->op.get<Activation>();

  if (offset == 1 && coefficient == 0.5 && constant == 0) {
    if (f.kind == Op::kErf && near(slope, 1 / std::numbers::sqrt2, dtype) && cube == 0)
      return {Op::kGelu};
    if (f.kind == Op::kTanh && near(slope, std::sqrt(2 / std::numbers::pi), dtype) &&
        near(cube, 0.044715 * slope, dtype)) {
      return {Op::kGeluTanh};
    }
  }
  if (offset != 0 || cube != 0) return {};
  if (f.kind == Op::kSigmoid && coefficient == 1 && constant == 0) return {Op::kSilu, slope};
  if (f.kind == Op::kHardSigmoid && coefficient == 1) {
    return {Op::kHardSwish, f.alpha * slope, f.alpha * constant + f.beta};
  }
  if (f.kind == Op::kClip && f.alpha == 0 && f.beta > 0 && near(coefficient * f.beta, 1, dtype)) {
    return {Op::kHardSwish, slope / f.beta, constant / f.beta};
  }
  return {};
}

/// Whether `spread`, read as `rows`, repeats element i of its root all along row i.
bool repeats_along_rows(const Viewed& spread, const Layout& rows, const Shape& matrix) {
  return spread.view.through(rows) == Layout({Mode{matrix[0], 1}, Mode{matrix[1], 0}});
}

}  // namespace

Result recognise_activation(Rewriter& r, const Node& node) {
  if (!node.op.is(Op::kMul, Op::kDiv) || !is_float(r.dtype(node.outputs[0]))) {
    return std::nullopt;
  }
  Product product;
  collect_factors(r, node.outputs[0], product);
  if (product.factors.size() != 2) return std::nullopt;
  for (size_t i = 0; i < 2; ++i) {
    const ValueId x = product.factors[i], gate = product.factors[1 - i];
    if (r.readers(gate) != 1) continue;
    const Activation activation = gated_activation(r, product.coefficient, x, gate);
    if (activation) return r.activate(x, activation);
  }
  return std::nullopt;
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon). Scale and bias are left to fold_affine.
Result recognise_layer_norm(Rewriter& r, const Node& node) {
  if (plain(r, node.outputs[0], Op::kDiv) == nullptr) return std::nullopt;
  const Viewed deviation = r.viewed(node.inputs[1]);
  const Node* root = r.graph().producer(deviation.root, Op::kSqrt);
  const auto sum =
      root != nullptr ? split_scalar(r, plain(r, root->inputs[0], Op::kAdd)) : std::nullopt;
  const Node* variance = sum ? r.graph().producer(sum->first, Op::kReduceMean) : nullptr;
  if (variance == nullptr) return std::nullopt;

  // All elementwise nodes have been hoisted, so they share a shape, and `rows` views that.
  const Shape& matrix = r.shape(variance->inputs[0]);
  const auto [squared, rows] = r.viewed(variance->inputs[0]);
  const Viewed centred = r.viewed(node.inputs[0]);
  const Node* square = plain(r, squared, Op::kMul);
  if (square == nullptr || square->inputs[0] != square->inputs[1] || !centred.view.is_identity() ||
      !rows.is_permutation() || rows.count() != centred.view.count() ||
      !repeats_along_rows(deviation, rows, matrix)) {
    return std::nullopt;
  }

  // Some exporters subtract the mean twice over, once for each use.
  std::optional<ValueId> input;
  for (const ValueId difference : {centred.root, square->inputs[0]}) {
    const Node* sub = plain(r, difference, Op::kSub);
    if (sub == nullptr || r.type(difference).count() != rows.count()) return std::nullopt;
    const Viewed spread = r.viewed(sub->inputs[1]), x = r.viewed(sub->inputs[0]);
    const Node* mean = r.graph().producer(spread.root, Op::kReduceMean);
    if (mean == nullptr || r.shape(mean->inputs[0]) != matrix ||
        input.value_or(mean->inputs[0]) != mean->inputs[0]) {
      return std::nullopt;
    }
    input = mean->inputs[0];
    const Viewed averaged = r.viewed(*input);
    if (averaged.root != x.root || averaged.view != x.view.through(rows) ||
        !repeats_along_rows(spread, rows, matrix)) {
      return std::nullopt;
    }
  }

  const TensorType row{r.dtype(*input), {matrix[1]}};
  const ValueId normal =
      r.add(ops::LayerNorm{sum->second}, {*input, r.filled(row, 1), r.filled(row, 0)});
  return r.view(normal, r.shape(node.outputs[0]), rows.inverse());
}

}  // namespace edgewise::rules
