// The choice of runtimes as a PBQP: each node is a variable, and each tensor between two nodes an
// edge. Moving the model's own inputs and outputs is free, since whoever names a runtime accepts
// it.
#include "plan/runtime.h"

#include <set>

#include "plan/pbqp.h"

namespace edgewise {
namespace {

constexpr double kRefused = 1e15;
/// The order of the list is the user's word that each runtime is at least this much faster than the
/// next.
constexpr double kPreference = 2;

/// Nodes by what is to be said of them.
class Remarks {
 public:
  void add(const std::string& remark, const Node& node) {
    nodes_[remark].push_back(fmt::format("'{}'", node.name()));
  }

  std::vector<std::string> sentences(size_t most_names) const {
    std::vector<std::string> list;
    for (const auto& [remark, names] : nodes_) {
      std::string& text = list.emplace_back(names[0]);
      const size_t shown = std::min(names.size(), most_names);
      for (size_t i = 1; i < shown; ++i) text += ", " + names[i];
      if (shown < names.size()) text += fmt::format(" and {} more", names.size() - shown);
      text += ": " + remark;
    }
    return list;
  }

 private:
  std::map<std::string, std::vector<std::string>> nodes_;
};

class Partitioner {
 public:
  Partitioner(const Graph& graph, std::span<const Runtime* const> runtimes)
      : graph_(graph), runtimes_(runtimes), readers_(graph.nodes.size()) {
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      std::vector<Verdict>& verdicts = verdicts_.emplace_back();
      if (node.op != Op::kView) {
        for (const Runtime* runtime : runtimes) verdicts.push_back(runtime->judge(graph, node));
      }
      problem_.add_variable(prices(verdicts));
      if (!verdicts.empty()) connect_inputs(id);
    }
  }

  void refuse_leftovers() const {
    constexpr size_t kNamesShown = 20;
    Remarks remarks;
    for (size_t id = 0; id < verdicts_.size(); ++id) {
      const std::vector<Verdict>& verdicts = verdicts_[id];
      if (!verdicts.empty() && !verdicts[0].nanoseconds && prices(verdicts) == none()) {
        remarks.add(reasons(verdicts, verdicts.size()), graph_.nodes[id]);
      }
    }
    std::string text;
    for (const std::string& sentence : remarks.sentences(kNamesShown)) text += "\n  " + sentence;
    require<UnsupportedError>(
        text.empty(), "no listed runtime can take these nodes; add 'cpu' to the list:{}", text);
  }

  Partition solve() const {
    constexpr size_t kNamesShown = 5;
    const std::vector<size_t> choices = problem_.solve().choices;
    Remarks remarks;
    for (size_t id = 0; id < verdicts_.size(); ++id) {
      if (verdicts_[id].empty() || choices[id] == 0) continue;
      remarks.add(fmt::format("on {}; {}", runtimes_[choices[id]]->target().runtime,
                              reasons(verdicts_[id], choices[id])),
                  graph_.nodes[id]);
    }
    return {schedule(choices), remarks.sentences(kNamesShown)};
  }

 private:
  Pbqp::Costs none() const { return Pbqp::Costs(runtimes_.size(), kRefused); }

  Pbqp::Costs prices(const std::vector<Verdict>& verdicts) const {
    if (verdicts.empty()) return {0};
    Pbqp::Costs costs = none();
    double next = kRefused;
    for (size_t i = verdicts.size(); i-- > 0;) {
      if (!verdicts[i].nanoseconds) continue;
      costs[i] = next = std::min(*verdicts[i].nanoseconds + 1, next / kPreference);
    }
    return costs;
  }

  void connect_inputs(NodeId reader) {
    std::set<ValueId> roots;
    for (const ValueId input : graph_.nodes[reader].inputs) roots.insert(root_of(graph_, input));
    for (const ValueId root : roots) {
      const NodeId producer = graph_.values[root].producer;
      if (producer == kNoNode) continue;
      readers_[producer].push_back(reader);
      Pbqp::Costs one_way;
      for (const Runtime* runtime : runtimes_) {
        const Handover handover = runtime->handover();
        one_way.push_back(handover.nanoseconds +
                          handover.nanoseconds_per_byte *
                              static_cast<double>(graph_.type(root).bytes().typical()));
      }
      Pbqp::Matrix costs(one_way.size(), one_way);
      for (size_t from = 0; from < costs.size(); ++from) {
        for (double& cost : costs[from]) cost += one_way[from];
        costs[from][from] = 0;
      }
      problem_.connect(producer, reader, costs);
    }
  }

  /// Why the first `count` runtimes do not have a node.
  std::string reasons(const std::vector<Verdict>& verdicts, size_t count) const {
    std::string text;
    for (size_t i = 0; i < count; ++i) {
      text += fmt::format("{}not on {}, as {}", i == 0 ? "" : "; ", runtimes_[i]->target().runtime,
                          verdicts[i].nanoseconds ? "the transfers would cost more than it saves"
                                                  : verdicts[i].reason);
    }
    return text;
  }

  /// Stays with a runtime for as long as one of its nodes is ready.
  std::vector<Segment> schedule(const std::vector<size_t>& choices) const {
    std::vector<int> waiting(verdicts_.size());
    for (const std::vector<NodeId>& readers : readers_) {
      for (const NodeId reader : readers) ++waiting[reader];
    }
    std::vector<std::set<NodeId>> ready(runtimes_.size());
    for (NodeId id = 0; id < std::ssize(waiting); ++id) {
      if (waiting[id] == 0 && !verdicts_[id].empty()) ready[choices[id]].insert(id);
    }
    std::vector<Segment> segments;
    for (size_t idle = 0, turn = ready.size() - 1; idle < ready.size(); ++turn) {
      std::set<NodeId>& queue = ready[turn % ready.size()];
      idle = queue.empty() ? idle + 1 : 0;
      if (!queue.empty()) segments.push_back({runtimes_[turn % ready.size()]});
      while (!queue.empty()) {
        const NodeId id = queue.extract(queue.begin()).value();
        segments.back().nodes.push_back(id);
        for (const NodeId reader : readers_[id]) {
          if (--waiting[reader] == 0) ready[choices[reader]].insert(reader);
        }
      }
    }
    return segments;
  }

  const Graph& graph_;
  std::span<const Runtime* const> runtimes_;
  /// For each node, one for each runtime; none for a View.
  std::vector<std::vector<Verdict>> verdicts_;
  std::vector<std::vector<NodeId>> readers_;
  Pbqp problem_;
};

}  // namespace

Partition partition(const Graph& graph, std::span<const Runtime* const> runtimes,
                    bool cpu_takes_rest) {
  const Partitioner partitioner(graph, runtimes.first(runtimes.size() - (cpu_takes_rest ? 0 : 1)));
  partitioner.refuse_leftovers();
  return partitioner.solve();
}

}  // namespace edgewise
