// Finds the tensors whose channels equalization may scale.
#include <limits>

#include "ops/pool.h"
#include "quantize/equalization.h"

namespace edgewise::quant {
namespace {

/// The channels of a view of a tensor that has `before`, if the view keeps them all, in order.
std::optional<Channels> through_view(Channels before, int64_t elements, const Layout& view) {
  const std::optional<Layout> map = before.map(elements).through(view);
  if (!map) return std::nullopt;
  Channels after;
  for (const Mode& mode : map->modes()) {
    if (mode.stride != 0) after = {mode.extent, 1};
    if (mode.stride == 0 && after.count > 1) after.stride *= mode.extent;
  }
  if (after.map(map->count()) != *map || after.count != before.count) return std::nullopt;
  return after;
}

/// A union-find over the points.
class Grouper {
 public:
  explicit Grouper(const Placement& placement) : placement_(placement) {
    for (const QdqPoint& point : placement.points) {
      leaders_.push_back(members_.size());
      members_.push_back({members_.size(), Channels::of(graph_.shape(point.value)), false});
    }
  }

  std::vector<ChannelGroup> find() {
    for (const Node& node : graph_.nodes) {
      if (node.op != Op::kView) visit(node, placement_.layer_of.contains(&node));
    }
    for (size_t i = 0; i < members_.size(); ++i) {
      const QdqPoint& point = placement_.points[i];
      const auto is_shared = [&](size_t layer) { return placement_.layers[layer].is_shared; };
      if ((point.is_stored && placement_.limits.unscalable.contains(point.value)) ||
          std::ranges::any_of(point.layers, is_shared)) {
        blocked_.push_back(i);
      }
    }
    std::vector<ChannelGroup> groups(members_.size());
    for (const GroupMember& member : members_) groups[leader(member.point)].push_back(member);
    for (const size_t point : blocked_) groups[leader(point)].clear();
    std::erase_if(groups, [&](const ChannelGroup& group) {
      return group.empty() || members_[leader(group[0].point)].channels.count <= 1;
    });
    return groups;
  }

 private:
  size_t leader(size_t point) const {
    return leaders_[point] == point ? point : leader(leaders_[point]);
  }

  /// Of a stored point, or of a view of one.
  std::optional<Channels> channels_of(ValueId x) const {
    if (const std::optional<size_t> point = placement_.stored(x)) return members_[*point].channels;
    const Node* view = graph_.producer(x, Op::kView);
    const auto before = view != nullptr ? channels_of(view->inputs[0]) : std::nullopt;
    if (!before) return std::nullopt;
    return through_view(*before, graph_.type(view->inputs[0]).count(), view_of(view->op));
  }
  bool has_channels_on_axis_1(ValueId x) const {
    return channels_of(x) == Channels::of(graph_.shape(x));
  }

  /// The operands whose factors reach the node's result, and the channels that it then has.
  struct Passage {
    std::vector<size_t> operands;
    std::optional<Channels> channels;
  };

  Passage passage(const Node& node, bool is_layer) const {
    const std::vector<ValueId>& x = node.inputs;
    const Channels on_axis_1 = Channels::of(graph_.shape(node.outputs[0]));
    if (!has_homogeneous_activation(node)) return {};
    if (is_layer && x.size() > weighted::kResidual && has_channels_on_axis_1(x.back())) {
      return {{weighted::kResidual}, on_axis_1};
    }
    if (node.op.as<ops::Pool>() != nullptr && has_channels_on_axis_1(x[0])) {
      return {{0}, on_axis_1};
    }
    if (node.op == Op::kAdd && channels_of(x[0]) == channels_of(x[1])) {
      return {{0, 1}, channels_of(x[0])};
    }
    if (node.op == Op::kMul) {  // The other operand is a gate.
      const size_t gated = look_through_view(graph_, x[0]).view.repeats() ? 1 : 0;
      return {{gated}, channels_of(x[gated])};
    }
    const std::optional<Channels> rows =
        node.op == Op::kReduceMean ? channels_of(x[0]) : std::nullopt;
    if (rows && rows->stride % graph_.shape(x[0])[1] == 0) {
      return {{0}, Channels{rows->count, rows->stride / graph_.shape(x[0])[1]}};
    }
    return {};
  }

  void visit(const Node& node, bool is_layer) {
    const std::optional<size_t> result = placement_.stored(node.outputs[0]);
    const Passage through = result ? passage(node, is_layer) : Passage{};
    if (through.channels) members_[*result] = {*result, *through.channels, true};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<size_t> operand = placement_.stored(root_of(graph_, node.inputs[i]));
      if (!operand) continue;
      if (through.channels && std::ranges::count(through.operands, i) == 1) {
        leaders_[leader(*result)] = leader(*operand);
      } else if (!is_layer || i != weighted::kInput || !has_channels_on_axis_1(node.inputs[i])) {
        blocked_.push_back(*operand);
      }
    }
  }

  const Placement& placement_;
  const Graph& graph_ = placement_.graph;
  std::vector<GroupMember> members_;  ///< For each point.
  std::vector<size_t> leaders_;       ///< For each point.
  std::vector<size_t> blocked_;       ///< The points with a reader that cannot undo factors.
};

}  // namespace

std::vector<ChannelGroup> find_channel_groups(const Placement& placement) {
  return Grouper(placement).find();
}

bool has_homogeneous_activation(const Node& node) {
  const Activation f = node.op.activation();
  return !f || f.kind == Op::kLeakyRelu ||
         (f.kind == Op::kClip && f.alpha == 0 && f.beta >= std::numeric_limits<float>::max());
}

}  // namespace edgewise::quant
