#include "quantize/equalize.h"

#include "quantize/factors.h"
#include "quantize/filters.h"
#include "quantize/graph_copy.h"

namespace edgewise::quant {
namespace {

/// Factors need only be roughly right, so a large model shows them on some of the samples.
constexpr int64_t kMacsToSpend = 400'000'000'000;
constexpr int64_t kLeastSamples = 16;

/// How factors get into a tensor, from the cheapest way to the dearest.
enum class Way : uint8_t { kInherited, kFolded, kFusedMul, kSeparateMul };

class Equalizer {
 public:
  Equalizer(const Graph& graph, const QuantizeOptions& options)
      : graph_(graph), options_(options), sites_(find_sites(graph)), layers_(graph.nodes.size()) {
    for (const Layer& layer : sites_.layers) layers_[layer.node] = &layer;
    groups_ = find_channel_groups(graph, sites_);
    std::erase_if(groups_, [&](const ChannelGroup& group) { return !is_enabled(group); });
  }

  Graph run(const Workbench& bench) {
    if (groups_.empty()) return graph_;
    const std::vector<std::vector<ChannelStatistics>> statistics = observe(bench);
    std::vector<Factors> factors(groups_.size());
    bench.in_parallel(groups_.size(), [&](size_t i) {
      factors[i] = choose_factors(graph_, sites_, groups_[i], statistics[i],
                                  options_.activation_bits, options_.weight_bits);
    });
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (!pays(groups_[i], factors[i])) continue;
      for (const ChannelGroup::Member& member : groups_[i].members) {
        scalings_[member.site] = {factors[i].values, way(member)};
      }
    }
    return scaled_graph();
  }

 private:
  struct Scaling {
    std::span<const float> factors;
    Way way;
  };

  bool is_enabled(const ChannelGroup& group) const {
    const ValueId first = root_of(graph_, sites_.sites[group.members[0].site].value);
    const bool is_smoothing = graph_.producer(first, Op::kLayerNorm) != nullptr ||
                              graph_.producer(first, Op::kAttention) != nullptr;
    return is_smoothing ? options_.smooth : options_.equalize;
  }

  Way way(const ChannelGroup::Member& member) const {
    const Site& site = sites_.sites[member.site];
    if (!site.is_stored) return Way::kSeparateMul;
    const NodeId id = graph_.values[site.value].producer;
    const Node& node = graph_.nodes[id];
    if (layers_[id] != nullptr) {
      const bool is_all_scaled = node.inputs.size() <= weighted::kResidual || member.inherits;
      return is_all_scaled && has_homogeneous_activation(node) ? Way::kFolded : Way::kFusedMul;
    }
    if (node.op == Op::kLayerNorm && graph_.constant(node.inputs[weighted::kWeights]) != nullptr &&
        graph_.constant(node.inputs[weighted::kBias]) != nullptr) {
      return Way::kFolded;
    }
    return member.inherits ? Way::kInherited : Way::kSeparateMul;
  }

  /// A Mul that takes a step of its own must remove most of a noise that matters.
  bool pays(const ChannelGroup& group, const Factors& factors) const {
    Way dearest = Way::kInherited;
    for (const ChannelGroup::Member& member : group.members)
      dearest = std::max(dearest, way(member));
    const double left = factors.noise_after / factors.noise_before;
    // An NPU would round the tensor before it multiplies.
    if (dearest > Way::kFolded && !options_.target.empty()) return false;
    if (dearest == Way::kSeparateMul) return left < 0.25 && factors.noise_before > 1e-3;
    return left < (dearest == Way::kFusedMul ? 0.8 : 0.95);
  }

  std::vector<std::vector<ChannelStatistics>> observe(const Workbench& bench) const {
    Graph probed = graph_;
    probed.outputs.clear();
    std::vector<std::vector<ChannelStatistics>> statistics(groups_.size());
    std::vector<std::vector<size_t>> probes(groups_.size());
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const ChannelGroup::Member& member : groups_[i].members) {
        statistics[i].emplace_back(member.channels.count);
        probes[i].push_back(add_probe(probed, sites_.sites[member.site].value, member.channels));
      }
    }
    Runner runner(probed, bench);
    const int64_t count = std::max(kLeastSamples, kMacsToSpend / count_macs(graph_));
    bench.for_samples("equalizing", spread(bench.survey.calibration, count), [&](auto inputs) {
      const std::span<const Tensor> seen = runner.run(inputs);
      bench.in_parallel(groups_.size(), [&](size_t i) {
        for (size_t j = 0; j < probes[i].size(); ++j) {
          statistics[i][j].add(floats_of(seen[probes[i][j]]));
        }
      });
    });
    return statistics;
  }

  const Scaling* scaling(std::optional<size_t> site) const {
    const auto entry = site ? scalings_.find(*site) : scalings_.end();
    return entry == scalings_.end() ? nullptr : &entry->second;
  }

  Graph scaled_graph() const {
    GraphCopy copy(graph_);
    std::map<size_t, ValueId> branches;
    for (size_t id = 0; id < graph_.nodes.size(); ++id) {
      const Node& node = graph_.nodes[id];
      Node draft = copy.draft(node);
      const Layer* layer = layers_[id];
      if (const Scaling* input = layer != nullptr ? scaling(layer->input) : nullptr) {
        divide_inputs(copy.builder, draft, input->factors);
        if (!sites_.sites[layer->input].is_stored) {
          const auto [branch, is_new] = branches.try_emplace(layer->input);
          if (is_new) branch->second = multiply(copy.builder, draft.inputs[0], input->factors);
          draft.inputs[0] = branch->second;
        }
      }
      const Scaling* output = scaling(sites_.stored(node.outputs[0]));
      if (output != nullptr && output->way == Way::kFolded) {
        multiply_outputs(copy.builder, draft, output->factors);
      }
      copy.add(std::move(draft));
      if (output != nullptr && output->way > Way::kFolded) {
        copy[node.outputs[0]] = multiply(copy.builder, copy[node.outputs[0]], output->factors);
      }
    }
    copy.add_outputs();
    return without_dead_code(copy.graph);
  }

  static ValueId multiply(Builder& builder, ValueId x, std::span<const float> factors) {
    const Shape shape = builder.shape(x);
    const Tensor each = Tensor::of_floats({std::ssize(factors)}, factors);
    const Layout map = Channels::of(shape).map(element_count(shape));
    return builder.add(Op::kMul, {x, builder.constant(each.view(shape, map))});
  }

  static void divide_inputs(Builder& builder, Node& layer, std::span<const float> factors) {
    const Tensor weights = builder.graph().constant(layer.inputs[weighted::kWeights])->copy();
    const Filters filters(weights.shape());
    std::vector<float> per_tap;
    for (const float factor : factors) per_tap.insert(per_tap.end(), filters.taps, factor);
    for (int64_t filter = 0; filter < filters.count; ++filter) {
      const float* factor = &per_tap[filters.first_input(filter) * filters.taps];
      for (float& weight : filters.row(weights, filter)) weight /= *factor++;
    }
    layer.inputs[weighted::kWeights] = builder.constant(weights);
  }

  /// LayerNorm's scale and bias stand where a layer's weights and bias do.
  static void multiply_outputs(Builder& builder, Node& node, std::span<const float> factors) {
    for (const size_t operand : {weighted::kWeights, weighted::kBias}) {
      const Tensor values = builder.graph().constant(node.inputs[operand])->copy();
      const size_t length = values.count() / factors.size();
      for (size_t c = 0; c < factors.size(); ++c) {
        for (float& x : std::span(values.data<float>() + c * length, length)) x *= factors[c];
      }
      node.inputs[operand] = builder.constant(values);
    }
  }

  const Graph& graph_;
  const QuantizeOptions& options_;
  Sites sites_;
  std::vector<const Layer*> layers_;  ///< For each node; null for those that are none.
  std::vector<ChannelGroup> groups_;
  std::map<size_t, Scaling> scalings_;  ///< By site.
};

}  // namespace

Graph equalize(const Graph& graph, const Workbench& bench, const QuantizeOptions& options) {
  return Equalizer(graph, options).run(bench);
}

}  // namespace edgewise::quant
