// The rewrites that a graph needs before its forms are chosen.
#include <cmath>

#include "base/half_limits.h"
#include "export/ane/ane.h"
#include "graph/interpret.h"
#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "ops/convolution.h"
#include "ops/quantized.h"
#include "passes/pipeline.h"
#include "passes/rules.h"

namespace edgewise::ane {
namespace {

using rules::Result;

std::optional<double> scalar(const Graph& graph, ValueId x) {
  const Tensor* constant = graph.constant(x);
  return constant != nullptr ? constant->uniform_value() : std::nullopt;
}

/// sqrt(reduction(x * x) + epsilon), where the rows are `view` of x.
struct RootOfSquares {
  const Node* reduction;
  ValueId x;
  Layout view;
  double epsilon;
};

std::optional<RootOfSquares> find_root_of_squares(const Graph& graph, const Node& node) {
  const OpKind fused = node.op.activation().kind;
  const Node* sum = node.op == Op::kAdd && fused == Op::kSqrt ? &node : nullptr;
  if (sum == nullptr && node.op != Op::kSqrt) return std::nullopt;
  ValueId total = node.inputs[0];
  if (sum == nullptr) {
    sum = graph.producer(total, Op::kAdd);
    if (sum != nullptr && sum->op.activation()) return std::nullopt;
  }
  std::optional<double> epsilon = 0;
  if (sum != nullptr) {
    const size_t side = scalar(graph, sum->inputs[0]) ? 0 : 1;
    epsilon = scalar(graph, sum->inputs[side]);
    total = sum->inputs[1 - side];
  }
  const Node* reduction = graph.producer(total);
  if (!epsilon || !(*epsilon >= 0) || reduction == nullptr ||
      (!reduction->op.is(Op::kReduceMean, Op::kReduceSum))) {
    return std::nullopt;
  }
  const Viewed rows = look_through_view(graph, reduction->inputs[0]);
  const Node* square = graph.producer(rows.root);
  const bool squares = square != nullptr && !square->op.activation() &&
                       ((square->op == Op::kMul && square->inputs[0] == square->inputs[1]) ||
                        (square->op == Op::kPow && scalar(graph, square->inputs[1]) == 2));
  if (!squares) return std::nullopt;
  return RootOfSquares{reduction, square->inputs[0], rows.view, *epsilon};
}

/// A square overflows float16 from 256 on, and vanishes below 0.0002. So each row is divided by its
/// largest magnitude s first: sqrt(sum(x^2) + e) = s * sqrt(sum((x / s)^2) + (sqrt(e) / s)^2).
/// That keeps the norm in float16, unless its epsilon needs float32 anyway.
Result scale_squares(Rewriter& r, const Node& node) {
  const std::optional<RootOfSquares> found = find_root_of_squares(r.graph(), node);
  if (!found || std::sqrt(found->epsilon) < kSmallestNormalHalf) return std::nullopt;
  const auto squared = [&](ValueId x) { return r.add(Op::kMul, {x, x}); };
  const double floor = std::sqrt(found->epsilon);
  const ValueId rows = r.view(found->x, r.shape(found->reduction->inputs[0]), found->view);
  const ValueId scale =
      r.with_scalar(Op::kMax, r.add(Op::kReduceMax, {r.activate(rows, {Op::kAbs})}), floor);
  const ValueId total = r.add(
      Op::kAdd, {r.add(found->reduction->op, {squared(r.elementwise(Op::kDiv, {rows, scale}))}),
                 squared(r.add(Op::kDiv, {r.filled(r.type(scale), floor), scale}))});
  return r.add(Op::kMul, {r.activate(total, {Op::kSqrt}), scale});
}

/// A grid of 16 bits is about as fine as float16, so only its ends matter.
Result clip_to_wide_grid(Rewriter& r, const Node& node) {
  if (node.op != Op::kDequantize || size_of(r.dtype(node.inputs[0])) != 2) return std::nullopt;
  const Viewed stored = r.viewed(node.inputs[0]);
  const Node* quantize = r.graph().producer(stored.root, Op::kQuantize);
  const Affine affine = affine_of(node.op);
  if (quantize == nullptr || affine_of(quantize->op) != affine) return std::nullopt;
  const double lowest = r.dtype(stored.root) == DType::kInt16 ? INT16_MIN : 0;
  const auto real = [&](double level) { return (level - affine.zero_point) * affine.scale; };
  return r.view(
      r.activate(quantize->inputs[0], {Op::kClip, real(lowest), real(lowest + UINT16_MAX)}),
      r.shape(node.outputs[0]), stored.view);
}

/// Core ML's own pad takes floats, a constant value and a limited rank.
Result expand_odd_pad(Rewriter& r, const Node& node) {
  if (node.op != Op::kPad) return std::nullopt;
  const TensorType& x = r.type(node.inputs[0]);
  const bool fits = is_float(x.dtype) && x.rank() <= target().max_rank && r.scalar(node.inputs[1]);
  return fits ? std::nullopt : rules::pad_to_concat(r, node);
}

/// A view of a Linear's result that takes all of some neighbouring columns.
struct Columns {
  int64_t first;
  int64_t count;
  Layout view;  ///< Of a matrix that has only those.
};

std::optional<Columns> find_columns(const Graph& graph, const Node& node) {
  const Node* linear = node.op == Op::kView ? graph.producer(node.inputs[0], Op::kLinear) : nullptr;
  if (linear == nullptr || linear->inputs.size() > weighted::kResidual) return std::nullopt;
  const Shape& matrix = graph.shape(node.inputs[0]);
  const Layout view = view_of(node.op);
  const int64_t first = view.offset(), count = view.count() / matrix[0];
  if (count == 0 || count >= matrix[1] || first + count > matrix[1]) return std::nullopt;
  Modes modes = view.modes();
  for (Mode& mode : modes) {
    if (mode.stride >= matrix[1]) mode.stride = mode.stride / matrix[1] * count;
  }
  const Layout narrow(modes);
  if (narrow.count() != matrix[0] * count || !narrow.is_permutation() ||
      Layout::slice(matrix, 1, first, count).through(narrow) != view) {
    return std::nullopt;
  }
  return Columns{first, count, narrow};
}

/// A Linear whose result is only taken apart, like the one that makes queries, keys and values,
/// becomes one for each part. That saves the slices, and each part gets the form that suits it.
Rule split_projections(const Graph& graph) {
  std::vector<int> other_readers = graph.count_readers();
  std::vector<int64_t> taken(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (const std::optional<Columns> columns = find_columns(graph, node)) {
      --other_readers[node.inputs[0]];
      taken[node.inputs[0]] += columns->count;
    }
  }
  return [=](Rewriter& r, const Node& node) -> Result {
    const std::optional<Columns> columns = find_columns(r.graph(), node);
    if (!columns) return std::nullopt;
    const ValueId whole = node.inputs[0];
    if (whole >= std::ssize(taken) || other_readers[whole] > 0 ||
        taken[whole] > r.shape(whole)[1]) {
      return std::nullopt;
    }
    const Node& linear = *r.graph().producer(whole);
    const auto part = [&](size_t input, size_t axis) {
      return r.slice(linear.inputs[input], axis, columns->first, columns->count);
    };
    r.set_sources(linear.sources);
    const ValueId y = r.add(linear.op, {linear.inputs[weighted::kInput],
                                        part(weighted::kWeights, 1), part(weighted::kBias, 0)});
    r.set_sources(node.sources);
    return r.view(y, r.shape(node.outputs[0]), columns->view);
  };
}

/// Linears that read one value read a Copy of it. That is no operation, but its form is chosen, so
/// a transpose that serves them all is counted once.
Rule share_input(const Graph& graph) {
  std::map<ValueId, int> readers;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kLinear) ++readers[node.inputs[weighted::kInput]];
  }
  return [readers, copies = std::map<ValueId, ValueId>()](Rewriter& r,
                                                          const Node& node) mutable -> Result {
    if (node.op != Op::kLinear) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    ValueId& x = inputs[weighted::kInput];
    if (readers[x] < 2) return std::nullopt;
    if (!copies.contains(x)) copies[x] = r.add(Op::kCopy, {x});
    x = copies[x];
    return r.add(node.op, inputs);
  };
}

}  // namespace

Graph prepare(Graph graph) {
  graph = canonicalize(compute_halves_in_float32(std::move(graph)));
  graph = rewrite(std::move(graph), std::array{rules::share_repeats()});
  graph = rewrite(std::move(graph), std::array{rules::share_concat_prefixes()});
  const std::array<Rule, 5> list = {scale_squares, clip_to_wide_grid, expand_odd_pad,
                                    rules::linear_to_matmul, rules::merge_views};
  graph = rewrite(std::move(graph), list);
  for (const auto rule_for : {split_projections, share_input}) {
    const std::array<Rule, 1> rule = {rule_for(graph)};
    graph = rewrite(std::move(graph), rule);
  }
  in_context("internal error in the rewrites for the Neural Engine", [&] { verify(graph); });
  return graph;
}

}  // namespace edgewise::ane
