// The rewrites that a graph needs before its forms are chosen.
#include "export/ane/ane.h"
#include "legalize/decompose.h"
#include "legalize/kernels.h"
#include "legalize/norms.h"
#include "legalize/rules.h"

namespace edgewise::ane {
namespace {

using rules::Result;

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

/// Core ML's own pad takes floats and a constant value.
Result expand_odd_pad(Rewriter& r, const Node& node) {
  if (node.op != Op::kPad) return std::nullopt;
  const bool fits = is_float(r.dtype(node.inputs[0])) && r.scalar(node.inputs[1]);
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
Graph split_projections(Graph graph) {
  std::vector<int> other_readers = graph.count_readers();
  std::vector<int64_t> taken(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (const std::optional<Columns> columns = find_columns(graph, node)) {
      --other_readers[node.inputs[0]];
      taken[node.inputs[0]] += columns->count;
    }
  }
  const Rule rule = [&](Rewriter& r, const Node& node) -> Result {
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
  return rewrite(std::move(graph), std::array{rule});
}

/// Linears that read one value read a Copy of it. That is no operation, but its form is chosen, so
/// a transpose that serves them all is counted once.
Graph share_inputs(Graph graph) {
  std::map<ValueId, int> readers;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kLinear) ++readers[node.inputs[weighted::kInput]];
  }
  std::map<ValueId, ValueId> copies;
  const Rule rule = [&](Rewriter& r, const Node& node) -> Result {
    if (node.op != Op::kLinear) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    ValueId& x = inputs[weighted::kInput];
    if (readers[x] < 2) return std::nullopt;
    if (!copies.contains(x)) copies[x] = r.add(Op::kCopy, {x});
    x = copies[x];
    return r.add(node.op, inputs);
  };
  return rewrite(std::move(graph), std::array{rule});
}

}  // namespace

Graph legalize(Graph graph) {
  static const Pass passes[] = {
      {"share_repeats", rules::share_repeated_nodes},
      Pass::of("expand",
               {rules::scale_squares, clip_to_wide_grid, expand_odd_pad, rules::linear_to_matmul}),
      Pass::of("flatten_axes", {flatten_axes(coreml::kMaxProgramRank)}),
      {"split_projections", split_projections},
      {"share_inputs", share_inputs},
  };
  return run_passes(canonicalize(widen_16_bit_floats(std::move(graph))), passes);
}

}  // namespace edgewise::ane
