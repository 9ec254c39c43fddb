#include "passes/axes.h"

#include "ops/elementwise.h"

namespace edgewise {
namespace {

using KnownBounds = std::map<ValueId, IndexBounds>;

bool holds_indices(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

IndexBounds all_between(double low, double high, const Shape& shape) {
  const TensorType type{DType::kFloat64, shape};
  return {Tensor::filled(type, low), Tensor::filled(type, high)};
}

/// Beyond int32, a sum or a cast might wrap.
bool may_wrap(const Tensor& bound) {
  return std::ranges::any_of(bound.floats(), [](double each) {
    return std::isfinite(each) && std::abs(each) > INT32_MAX;
  });
}

/// Applies `node` to its operands' bounds. It must rise with each, but Sub falls with its second.
IndexBounds through_monotonic(const Node& node, const Graph& graph, const KnownBounds& known) {
  std::vector<Tensor> lows, highs;
  for (const ValueId input : node.inputs) {
    IndexBounds bounds = all_between(-HUGE_VAL, HUGE_VAL, graph.shape(input));
    if (const Tensor* constant = graph.constant(input)) {
      bounds.low = bounds.high = Op(ops::Cast{.to = DType::kFloat64}).evaluate({constant, 1})[0];
    } else if (known.contains(input)) {
      bounds = known.at(input);
    }
    lows.push_back(bounds.low);
    highs.push_back(bounds.high);
  }
  if (node.op == Op::kSub) std::swap(lows[1], highs[1]);
  return {node.op.evaluate(lows)[0], node.op.evaluate(highs)[0]};
}

std::optional<IndexBounds> bounds_after(const Node& node, const Graph& graph,
                                        const KnownBounds& known) {
  const Op& op = node.op;
  const Shape& shape = graph.shape(node.outputs[0]);
  if (op.is(Op::kArgMax, Op::kArgMin, Op::kTopIndices)) {
    return all_between(0, static_cast<double>(graph.shape(node.inputs[0]).back() - 1), shape);
  }
  if (op == Op::kMod && graph.constant(node.inputs[1]) != nullptr) {
    const auto [least, greatest] = std::ranges::minmax(graph.constant(node.inputs[1])->floats());
    if (least > 0) return all_between(0, greatest - 1, shape);
  }
  const auto is_bounded = [&](ValueId value) {
    return known.contains(value) ||
           (graph.constant(value) != nullptr && holds_indices(graph.type(value).dtype));
  };
  if (op.is(Op::kCast, Op::kCopy, Op::kView) && known.contains(node.inputs[0])) {
    const IndexBounds& bounds = known.at(node.inputs[0]);
    if (op != Op::kView) return bounds;
    const Layout view = view_of(node.op);
    return IndexBounds{bounds.low.view(shape, view), bounds.high.view(shape, view)};
  }
  if ((op.is(Op::kAdd, Op::kSub) && std::ranges::all_of(node.inputs, is_bounded)) ||
      (op == Op::kConcat && std::ranges::any_of(node.inputs, is_bounded))) {
    return through_monotonic(node, graph, known);
  }
  return std::nullopt;
}

}  // namespace

std::map<ValueId, IndexBounds> find_index_bounds(const Graph& graph) {
  KnownBounds known;
  for (const Node& node : graph.nodes) {
    const TensorType& type = graph.type(node.outputs[0]);
    if (!holds_indices(type.dtype) || type.count() == 0) continue;
    const std::optional<IndexBounds> bounds = bounds_after(node, graph, known);
    if (bounds && !may_wrap(bounds->low) && !may_wrap(bounds->high)) {
      known.emplace(node.outputs[0], *bounds);
    }
  }
  return known;
}

}  // namespace edgewise
