#include "quantize/channel_groups.h"

#include <cmath>
#include <numeric>

#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/movement.h"

namespace edgewise::quant {
namespace {

class Grouper {
 public:
  Grouper(const Graph& graph, const Sites& sites)
      : graph_(graph), sites_(sites), leaders_(sites.sites.size()), blocked_(sites.sites.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const Site& site : sites.sites) {
      members_.push_back({members_.size(), Channels::of(graph.shape(site.value)), false});
    }
  }

  std::vector<ChannelGroup> find() {
    std::vector<bool> is_layer(graph_.nodes.size());
    for (const Layer& layer : sites_.layers) is_layer[layer.node] = true;
    for (size_t id = 0; id < graph_.nodes.size(); ++id) {
      if (graph_.nodes[id].op != Op::kView) visit(graph_.nodes[id], is_layer[id]);
    }
    std::map<size_t, ChannelGroup> by_leader;
    for (const ChannelGroup::Member& member : members_) {
      by_leader[leader(member.site)].members.push_back(member);
    }
    std::vector<ChannelGroup> groups;
    for (auto& [first, group] : by_leader) {
      const auto is_blocked = [&](const auto& member) -> bool { return blocked_[member.site]; };
      if (members_[first].channels.count > 1 && std::ranges::none_of(group.members, is_blocked)) {
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

 private:
  size_t leader(size_t site) const {
    return leaders_[site] == site ? site : leader(leaders_[site]);
  }
  std::optional<size_t> site_of(ValueId x) const { return sites_.stored(root_of(graph_, x)); }

  std::optional<Channels> channels_of(ValueId x) const {
    const std::optional<size_t> site = site_of(x);
    return site ? viewed_channels(graph_, x, members_[*site].channels) : std::nullopt;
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
    if ((node.op.is(Op::kMaxPool, Op::kAveragePool)) && has_channels_on_axis_1(x[0])) {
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
    const std::optional<size_t> result = sites_.stored(node.outputs[0]);
    const Passage through = result ? passage(node, is_layer) : Passage{};
    if (through.channels) members_[*result] = {*result, *through.channels, true};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<size_t> operand = site_of(node.inputs[i]);
      if (!operand) continue;
      if (through.channels && std::ranges::count(through.operands, i) == 1) {
        leaders_[leader(*result)] = leader(*operand);
      } else if (!is_layer || i != weighted::kInput || !has_channels_on_axis_1(node.inputs[i])) {
        blocked_[*operand] = true;
      }
    }
  }

  const Graph& graph_;
  const Sites& sites_;
  // One of each for each site.
  std::vector<ChannelGroup::Member> members_;
  std::vector<size_t> leaders_;
  std::vector<bool> blocked_;
};

}  // namespace

std::vector<ChannelGroup> find_channel_groups(const Graph& graph, const Sites& sites) {
  return Grouper(graph, sites).find();
}

bool has_homogeneous_activation(const Node& node) {
  const Activation f = node.op.activation();
  return !f || f.kind == Op::kLeakyRelu ||
         (f.kind == Op::kClip && f.alpha == 0 && f.beta >= std::numeric_limits<float>::max());
}

}  // namespace edgewise::quant
