#include "passes/index_bounds.h"

#include <cmath>

#include "graph/interpret.h"
#include "ops/movement.h"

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
      bounds.low = bounds.high = evaluate(
          find_op("Cast"), {{"to", static_cast<int64_t>(DType::kFloat64)}}, {constant, 1})[0];
    } else if (known.contains(input)) {
      bounds = known.at(input);
    }
    lows.push_back(bounds.low);
    highs.push_back(bounds.high);
  }
  if (node.op == "Sub") std::swap(lows[1], highs[1]);
  const Op& op = find_op(node.op);
  return {evaluate(op, node.attributes, lows)[0], evaluate(op, node.attributes, highs)[0]};
}

std::optional<IndexBounds> bounds_after(const Node& node, const Graph& graph,
                                        const KnownBounds& known) {
  const std::string& op = node.op;
  const Shape& shape = graph.shape(node.outputs[0]);
  if (op == "ArgMax" || op == "ArgMin" || op == "TopIndices") {
    return all_between(0, static_cast<double>(graph.shape(node.inputs[0]).back() - 1), shape);
  }
  if (op == "Mod" && graph.constant(node.inputs[1]) != nullptr) {
    const auto [least, greatest] = std::ranges::minmax(graph.constant(node.inputs[1])->floats());
    if (least > 0) return all_between(0, greatest - 1, shape);
  }
  const auto is_bounded = [&](ValueId value) {
    return known.contains(value) ||
           (graph.constant(value) != nullptr && holds_indices(graph.type(value).dtype));
  };
  if ((op == "Cast" || op == "Copy" || op == "View") && known.contains(node.inputs[0])) {
    const IndexBounds& bounds = known.at(node.inputs[0]);
    if (op != "View") return bounds;
    const Layout view = view_of(node.attributes);
    return IndexBounds{bounds.low.view(shape, view), bounds.high.view(shape, view)};
  }
  if (((op == "Add" || op == "Sub") && std::ranges::all_of(node.inputs, is_bounded)) ||
      (op == "Concat" && std::ranges::any_of(node.inputs, is_bounded))) {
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
