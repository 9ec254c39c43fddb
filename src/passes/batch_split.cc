// Each value gets a tensor of its own shape that holds the owner of each element: the item that it
// was computed from. Nodes that move elements move their owners the same way, so any form is
// followed exactly. Owners stay broadcast where they can, which keeps the work small.
#include "passes/axes.h"

#include <numeric>
#include <set>

#include "ops/index.h"
#include "ops/quantized.h"

namespace edgewise {
namespace {

/// Item i is i + 1.
using Owner = int32_t;
constexpr Owner kNobody = 0;
constexpr Owner kSeveral = INT32_MAX;

Owner joint_owner(Owner a, Owner b) {
  return a == b || a == kNobody || b == kNobody ? std::max(a, b) : kSeveral;
}

Tensor owned_by(Owner owner, const Shape& shape) {
  return Tensor::filled({DType::kInt32, shape}, owner);
}

std::span<Owner> each_owner(const Tensor& dense) {
  return {dense.data<Owner>(), static_cast<size_t>(dense.count())};
}

Tensor owners_as(const Tensor& owners, const Shape& shape) {
  return owners.view(shape, Layout::identity(owners.count()));
}

Tensor repeated_to(const Tensor& owners, const Shape& shape) {
  return owners.view(shape, Layout::broadcast(owners.shape(), shape));
}

/// With size 1 along each axis that is broadcast.
Tensor without_repeats(const Tensor& owners) {
  const std::optional<Dims> strides = owners.layout().strides(owners.shape());
  if (!strides || owners.count() == 0) return owners;
  Shape shape = owners.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*strides)[axis] == 0) shape[axis] = 1;
  }
  return owners.view(shape, Layout::strided(shape, row_major_strides(owners.shape())));
}

/// The owners of what is computed from `a` and `b`, position by position.
Tensor joint_owners(const Tensor& a, const Tensor& b) {
  if (a.uniform_value() == kNobody) return b;
  if (b.uniform_value() == kNobody) return a;
  const Tensor few_a = without_repeats(a), few_b = without_repeats(b);
  Shape shape = few_a.shape();
  std::ranges::transform(shape, few_b.shape(), shape.begin(), std::ranges::max);
  const Tensor result = repeated_to(few_a, shape).copy(), other = repeated_to(few_b, shape).dense();
  std::ranges::transform(each_owner(result), each_owner(other), result.data<Owner>(), joint_owner);
  return repeated_to(result, a.shape());
}

/// The owners that an operand gives to a result of `shape`. Whatever is not read pointwise counts
/// as read whole.
Tensor spread(const Tensor& owners, const Region& region, const Shape& shape) {
  if (owners.count() == 0) return owned_by(kNobody, shape);
  const Tensor few = without_repeats(owners);
  Dims order, across;
  Shape kept(shape.size(), 1);
  for (size_t axis = 0; axis < few.shape().size(); ++axis) {
    const bool runs_along = axis < region.size() && region[axis].is_pointwise() &&
                            owners.shape()[axis] == shape[region[axis].axis];
    (runs_along ? order : across).push_back(static_cast<int64_t>(axis));
    if (runs_along) kept[region[axis].axis] = few.shape()[axis];
  }
  order.append(across);
  const Tensor rows =
      few.view(permuted(few.shape(), order), Layout::transpose(few.shape(), order)).dense();
  const Tensor result({DType::kInt32, kept});
  const int64_t length = rows.count() / result.count();
  const Owner* row = rows.data<Owner>();
  for (Owner& owner : each_owner(result)) {
    owner = std::accumulate(row, row + length, kNobody, joint_owner);
    row += length;
  }
  return repeated_to(result, shape);
}

/// The positions of an axis of `size` that an index between `low` and `high` can address, as the
/// first and their number.
std::pair<int64_t, int64_t> addressable(double low, double high, int64_t size) {
  const auto end = static_cast<double>(size), wrap = high < 0 ? end : 0;
  if (low + wrap < 0 || high + wrap >= end) return {0, size};
  return {static_cast<int64_t>(low + wrap), static_cast<int64_t>(high - low) + 1};
}

/// Whether the single number `value` is computed from the least and the greatest element of a
/// tensor, and from constants.
bool is_from_range(const Graph& graph, ValueId value) {
  std::set<ValueId> open = {value}, seen;
  std::multiset<OpKind> reductions;
  while (!open.empty()) {
    const ValueId next = open.extract(open.begin()).value();
    if (graph.constant(next) != nullptr || !seen.insert(next).second) continue;
    const Node* node = graph.producer(next);
    if (node == nullptr || graph.type(next).count() != 1) return false;
    if (node->op.as<ops::Reduce>()) {
      reductions.insert(node->op.kind());
    } else {
      open.insert(node->inputs.begin(), node->inputs.end());
    }
  }
  return reductions == std::multiset{Op::kReduceMax, Op::kReduceMin};
}

/// The scales and zero points of dynamic quantization, also where it is written out as
/// zero point = Quantize(-low / scale). They come from the range of a whole batch, but decide only
/// how each item is rounded.
std::set<ValueId> dynamic_grids(const Graph& graph) {
  std::set<ValueId> grids;
  for (const Node& node : graph.nodes) {
    if (node.op == Op::kFitGrid) grids.insert(node.outputs.begin(), node.outputs.end());
    const Node* ratio =
        node.op == Op::kQuantize ? graph.producer(node.inputs[0], Op::kDiv) : nullptr;
    if (ratio != nullptr && is_from_range(graph, node.outputs[0]) &&
        is_from_range(graph, ratio->inputs[1])) {
      grids.insert({node.outputs[0], ratio->inputs[1]});
    }
  }
  return grids;
}

class OwnerFlow {
 public:
  explicit OwnerFlow(const Graph& graph)
      : graph_(graph),
        bounds_(find_index_bounds(graph)),
        grids_(dynamic_grids(graph)),
        owners_(graph.values.size()),
        mixers_(graph.values.size()) {
    for (size_t id = 0; id < graph.values.size(); ++id) {
      owners_[id] = owned_by(kNobody, graph.values[id].type.shape);
    }
    for (const Port& input : graph.inputs) {
      const Shape& shape = graph.shape(input.value);
      const Tensor items({DType::kInt32, {batch_ = shape[0]}});
      std::iota(items.data<Owner>(), items.data<Owner>() + batch_, 1);
      owners_[input.value] = spread(items, same_axes(1), shape);
    }
    std::vector<int> readers = graph.count_readers();
    for (const Node& node : graph.nodes) {
      follow(node);
      for (const ValueId input : node.inputs) {
        if (--readers[input] == 0) owners_[input] = {};
      }
    }
  }

  BatchSplit split(ValueId output) const {
    if (const Node* mixer = mixers_[output]) {
      return {false, std::string(mixer->name())};
    }
    const Tensor& owners = owners_[output];
    if (spread(owners, {}, {}).get_int(0) == kNobody) return {};
    for (size_t axis = 0; axis < owners.shape().size(); ++axis) {
      Ints items = spread(owners, extended({}, axis, 0, 1), {owners.shape()[axis]}).ints();
      for (int64_t& item : items) --item;
      const std::set distinct(items.begin(), items.end());
      if (std::ssize(distinct) == batch_ && *distinct.begin() == 0 && *distinct.rbegin() < batch_) {
        return {.axis = axis, .items = std::move(items)};
      }
    }
    return {.is_possible = false};
  }

 private:
  void follow(const Node& node) {
    const Node* mixer = &node;
    for (const ValueId input : node.inputs) {
      if (mixers_[input] != nullptr) mixer = mixers_[input];
    }
    for (const ValueId output : node.outputs) {
      if (graph_.type(output).count() == 0 || grids_.contains(output)) continue;
      owners_[output] = owners_of(node, graph_.shape(output));
      const Tensor few = without_repeats(owners_[output]).dense();
      if (std::ranges::count(each_owner(few), kSeveral) > 0) mixers_[output] = mixer;
    }
  }

  Tensor owners_of(const Node& node, const Shape& shape) const {
    if (node.op == Op::kView) return owners_[node.inputs[0]].view(shape, view_of(node.op));
    using enum OpKind;
    const Op& op = node.op;
    if (op.is(kConcat, kPad)) return op.evaluate(inputs(node))[0];
    if (op.as<ops::Convolution>() || op.as<ops::QConvolution>()) return of_convolution(node, shape);
    if (op.is(kGather, kGatherElements, kGatherND, kScatterElements, kScatterND, kAccumulateND) &&
        graph_.constant(node.inputs[1]) != nullptr) {
      return of_constant_indices(node);
    }
    const Regions regions = graph_.regions(node);
    if ((op == kGather || op == ops::GatherND{0}) && bounds_.contains(node.inputs[1]) &&
        graph_.constant(node.inputs[0]) == nullptr) {
      return joint_owners(of_bounded_slices(node),
                          spread(owners_[node.inputs[1]], regions[1], shape));
    }
    return gathered(inputs(node), regions, shape);
  }

  std::vector<Tensor> inputs(const Node& node) const {
    std::vector<Tensor> owners;
    owners.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) owners.push_back(owners_[input]);
    return owners;
  }

  static Tensor gathered(std::span<const Tensor> operands, const Regions& regions,
                         const Shape& shape) {
    Tensor result = owned_by(kNobody, shape);
    for (size_t i = 0; i < operands.size(); ++i) {
      result = joint_owners(result, spread(operands[i], regions[i], shape));
    }
    return result;
  }

  Tensor of_constant_indices(const Node& node) const {
    const Tensor& indices = *graph_.constant(node.inputs[1]);
    std::vector<Tensor> operands = inputs(node);
    operands[1] = indices;
    const auto* elements = node.op.as<ops::ScatterElements>();
    if (node.op != Op::kAccumulateND &&
        (elements == nullptr || elements->reduction == ops::Reduction::kNone)) {
      return node.op.evaluate(operands)[0];
    }
    // What is accumulated has one owner if the greatest is also the least that is somebody.
    const auto accumulated = [&](ops::Reduction by) {
      const Op op = elements != nullptr ? Op(ops::ScatterElements{elements->axis, by})
                                        : ops::ScatterND{Op::kAccumulateND, by};
      return op.evaluate(operands)[0];
    };
    const Tensor greatest = accumulated(ops::Reduction::kMax);
    for (const size_t i : {0, 2}) {
      operands[i] = operands[i].copy();
      std::ranges::replace(each_owner(operands[i]), kNobody, kSeveral);
    }
    Tensor result = accumulated(ops::Reduction::kMin);
    std::ranges::transform(each_owner(greatest), each_owner(result), result.data<Owner>(),
                           [](Owner a, Owner b) { return a == kNobody ? a : joint_owner(a, b); });
    return result;
  }

  /// Each slice that is gathered has the owners of all that its indices can address. In
  /// x[arange(batch), argmax(ids)], that is one item's.
  Tensor of_bounded_slices(const Node& node) const {
    const Tensor& x = owners_[node.inputs[0]];
    const auto& [low, high] = bounds_.at(node.inputs[1]);
    const bool has_tuples = node.op == Op::kGatherND;
    const size_t first = has_tuples ? 0 : node.op.get<ops::Gather>().axis;
    const int64_t depth = has_tuples ? low.shape().back() : Size(1);
    Shape slice(x.shape().before(first)), tuples = low.shape();
    slice.push_back(1);
    slice.append(x.shape().from(first + depth));
    if (has_tuples) tuples.pop_back();
    const Region region =
        extended(same_axes(first), depth, first + 1, x.shape().size() - first - depth);

    using Box = std::vector<std::pair<int64_t, int64_t>>;
    std::map<Box, int64_t> numbers;
    std::vector<Tensor> slices;
    Ints picks;
    for (int64_t i = 0; i < low.count(); i += depth) {
      Box box;
      for (int64_t j = 0; j < depth; ++j) {
        box.push_back(addressable(low.get(i + j), high.get(i + j), x.shape()[first + j]));
      }
      const auto [entry, is_new] = numbers.emplace(box, std::ssize(slices));
      picks.push_back(entry->second);
      if (!is_new) continue;
      Tensor part = x;
      for (int64_t j = 0; j < depth; ++j) {
        Shape shape = part.shape();
        shape[first + j] = box[j].second;
        part =
            part.view(shape, Layout::slice(part.shape(), first + j, box[j].first, box[j].second));
      }
      slices.push_back(spread(part, region, slice));
    }
    const Tensor table = Op(ops::Concat{first}).evaluate(slices)[0];
    return Op(ops::Gather{first}).evaluate(std::array{table, Tensor::of_ints(tuples, picks)})[0];
  }

  /// Groups get an axis of their own, since a model may give each item a group.
  Tensor of_convolution(const Node& node, const Shape& shape) const {
    const Shape& weights = graph_.shape(node.inputs[weighted::kWeights]);
    const auto in_groups = [&](const Shape& whole) {
      Shape parted{whole[0], weights[0], whole[1] / weights[0]};
      parted.append(whole.from(2));
      return parted;
    };
    const Shape result = in_groups(shape);
    std::vector<Tensor> operands = inputs(node);
    operands[0] = owners_as(operands[0], in_groups(operands[0].shape()));
    operands[weighted::kBias] = owners_as(operands[weighted::kBias], {weights[0], weights[1]});
    Regions regions(operands.size());
    regions[0] = {0, 1, Reach::kWhole};
    for (const Region x = graph_.regions(node)[0]; const Reach& reach : std::span(x).subspan(2)) {
      regions[0].emplace_back(reach.is_pointwise() ? reach.axis + 1 : Reach::kWhole);
    }
    regions[weighted::kWeights] = regions[weighted::kBias] = {1, 2};
    if (operands.size() > (node.op.has(kQuantized) ? qweighted::kResidual : weighted::kResidual)) {
      operands.back() = owners_as(operands.back(), result);
      regions.back() = same_axes(result.size());
    }
    return owners_as(gathered(operands, regions, result), shape);
  }

  const Graph& graph_;
  std::map<ValueId, IndexBounds> bounds_;
  std::set<ValueId> grids_;
  int64_t batch_ = 0;
  std::vector<Tensor> owners_;
  /// For a value with an element of several owners, where they met.
  std::vector<const Node*> mixers_;
};

}  // namespace

Tensor batch_part(const BatchSplit& split, const Tensor& output, int64_t item) {
  if (split.items.empty()) return output;
  Ints indices;
  for (int64_t i = 0; i < std::ssize(split.items); ++i) {
    if (split.items[i] == item) indices.push_back(i);
  }
  return Op(ops::Gather{split.axis})
      .evaluate(std::array{output, Tensor::of_ints({std::ssize(indices)}, indices)})[0];
}

std::vector<BatchSplit> split_batch(const Graph& graph) {
  const OwnerFlow flow(graph);
  std::vector<BatchSplit> splits;
  splits.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) splits.push_back(flow.split(output.value));
  return splits;
}

}  // namespace edgewise
