#include "frontend/schedule.h"

#include <set>

#include "frontend/lowering.h"

namespace edgewise::onnx {
namespace {

using Reads = std::vector<std::string_view>;

std::vector<const Node*> needed_nodes(const Model& model, std::span<const Reads> reads) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < model.nodes.size(); ++i) {
    for (const std::string& output : model.nodes[i].outputs) {
      require<InvalidModelError>(output.empty() || producers.emplace(output, i).second,
                                 "tensor '{}' is written by two nodes", output);
    }
  }

  enum class State : uint8_t { kUnseen, kOpen, kDone };
  std::vector<State> states(model.nodes.size(), State::kUnseen);
  std::vector<const Node*> order;
  // Depth first, with an explicit stack, since graphs can be far deeper than the call stack.
  const auto visit = [&](size_t start) {
    std::vector<std::pair<size_t, size_t>> stack = {{start, 0}};
    while (!stack.empty() && states[start] != State::kDone) {
      auto& [index, next_input] = stack.back();
      const Node& node = model.nodes[index];
      states[index] = State::kOpen;
      if (next_input == reads[index].size()) {
        states[index] = State::kDone;
        order.push_back(&node);
        stack.pop_back();
      } else if (const auto it = producers.find(reads[index][next_input++]);
                 it != producers.end()) {
        require<InvalidModelError>(states[it->second] != State::kOpen,
                                   "node '{}' is part of a cycle", node.name);
        if (states[it->second] == State::kUnseen) stack.emplace_back(it->second, 0);
      }
    }
  };
  for (const Declaration& output : model.outputs) {
    if (const auto it = producers.find(output.name); it != producers.end()) visit(it->second);
  }

  std::vector<const Node*> needed = std::exchange(order, {});
  std::ranges::sort(needed);
  std::ranges::fill(states, State::kUnseen);
  for (const Node* node : needed) visit(node - model.nodes.data());
  return order;
}

}  // namespace

Schedules::Schedules(const Model& model) : model_(model) {
  // Functions may call each other to any depth, so they are found by a list and not by recursion.
  std::vector<std::pair<const Model*, const Model*>> graphs = {{&model, &model}};
  std::set<const Model*> seen;
  for (size_t i = 0; i < graphs.size(); ++i) {
    const auto [graph, owner] = graphs[i];
    for (const Node* node : add(*graph).nodes) {
      nodes_.push_back({node, owner});
      for (const auto& [name, body] : node->graphs) graphs.emplace_back(body.get(), owner);
      const Model* function = function_for(*node);
      if (function == nullptr || !seen.insert(function).second) continue;
      graphs.emplace_back(function, function);
      for (const auto& [name, body] : function->defaults.graphs) {
        graphs.emplace_back(body.get(), function);
      }
    }
  }
}

const Model* Schedules::function_for(const Node& node) const {
  const auto found = model_.functions.find(full_op(node));
  if (found == model_.functions.end() || find_lowering(found->first) != nullptr) return nullptr;
  return found->second.get();
}

const Schedule& Schedules::add(const Model& graph) {
  if (const auto known = by_graph_.find(&graph); known != by_graph_.end()) return known->second;
  // A node reads its inputs, and all that its subgraphs capture.
  std::vector<Reads> reads;
  for (const Node& node : graph.nodes) {
    Reads& names = reads.emplace_back(node.inputs.begin(), node.inputs.end());
    std::erase(names, "");
    for (const auto& [attribute, body] : node.graphs) {
      std::ranges::copy(add(*body).captures, std::back_inserter(names));
    }
  }

  Schedule schedule{needed_nodes(graph, reads)};
  std::set<std::string_view> defined;
  for (size_t i = 0; i < schedule.nodes.size(); ++i) {
    const size_t index = schedule.nodes[i] - graph.nodes.data();
    for (const std::string_view name : reads[index]) schedule.last_reads[name] = i;
    defined.insert(graph.nodes[index].outputs.begin(), graph.nodes[index].outputs.end());
  }
  for (const Declaration& output : graph.outputs) {
    schedule.last_reads[output.name] = schedule.nodes.size();
  }
  for (const Declaration& input : graph.inputs) defined.insert(input.name);
  for (const auto& [name, position] : schedule.last_reads) {
    if (!defined.contains(name) && !graph.initializers.contains(name)) {
      schedule.captures.push_back(name);
    }
  }
  std::ranges::sort(schedule.captures);
  return by_graph_[&graph] = std::move(schedule);
}

}  // namespace edgewise::onnx
