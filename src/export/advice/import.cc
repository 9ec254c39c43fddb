// A model still gets advice if it has open dimensions, or operators that Edgewise cannot import.
#include <set>

#include "export/advice/advice.h"
#include "frontend/import.h"
#include "frontend/lowering.h"
#include "frontend/stages.h"

namespace edgewise::advice {
namespace {

using onnx::Model;

/// Adds to `names` the operators of `node` that cannot be imported, those in its bodies included.
void find_unknown(const Model& model, const onnx::Node& node, std::set<std::string>& visited,
                  std::set<std::string>& names) {
  const std::string op = full_op(node);
  const auto look_into = [&](const Model& body) {
    for (const onnx::Node& inner : body.nodes) find_unknown(model, inner, visited, names);
  };
  for (const auto& [name, body] : node.graphs) look_into(*body);
  if (onnx::find_lowering(op) != nullptr) return;
  const auto function = model.functions.find(op);
  if (function == model.functions.end()) {
    names.insert(op);
  } else if (visited.insert(op).second) {
    look_into(*function->second);
  }
}

/// The model, with each unknown node handing its first input to all its outputs.
Model with_stand_ins(Model model, const std::vector<bool>& is_unknown) {
  std::vector<onnx::Node> nodes;
  for (size_t i = 0; i < model.nodes.size(); ++i) {
    const onnx::Node& node = model.nodes[i];
    if (!is_unknown[i]) nodes.push_back(node);
    if (!is_unknown[i] || node.inputs.empty()) continue;
    for (const std::string& output : node.outputs) {
      nodes.push_back({node.name, "Identity", "", {node.inputs[0]}, {output}});
    }
  }
  model.nodes = std::move(nodes);
  return model;
}

/// The model, less the unknown nodes and all that depends on them.
Model cut_short(Model model, const std::vector<bool>& is_unknown) {
  std::set<std::string> lost;
  std::vector<onnx::Node> kept;
  const auto is_lost = [&](const std::string& name) {
    return !name.empty() && lost.contains(name);
  };
  for (size_t i = 0; i < model.nodes.size(); ++i) {
    const onnx::Node& node = model.nodes[i];
    // A body may read anything that came before it.
    if (!is_unknown[i] && std::ranges::none_of(node.inputs, is_lost) &&
        (node.graphs.empty() || lost.empty())) {
      kept.push_back(node);
      continue;
    }
    lost.insert(node.outputs.begin(), node.outputs.end());
    for (const std::string& input : node.inputs) {
      if (!input.empty() && !model.initializers.contains(input)) model.outputs.push_back({input});
    }
  }
  model.nodes = std::move(kept);
  std::erase_if(model.outputs, [&](const onnx::Declaration& port) { return is_lost(port.name); });
  return model;
}

/// Whether what the target cannot take falls back to the CPU.
bool runs_on_cpu(std::string_view target) { return target == "cpu" || target == "gpu"; }

void add_unknown(const std::string& node, const std::string& op, Advice& advice) {
  const Check check{op.find('.') != std::string::npos ? "custom-operator" : "unsupported-operator",
                    "Edgewise's table of operators", Remedy::kEdit, Effect::kRefused};
  check.report(advice, {node}, fmt::format("Edgewise does not know the operator {}.", op),
               fmt::format("Express it in other ONNX operators, or {}.",
                           runs_on_cpu(advice.target)
                               ? "register it as a custom operator, which runs on the CPU"
                               : "compute it outside the model"));
}

Graph import_up_to_a_decision(const Model& model, const Shapes& shapes, Advice& advice) {
  onnx::Stage first = onnx::import_first_stage(model, shapes);
  if (first.remainder == nullptr) return std::move(first.graph);
  advice.notes.push_back(
      fmt::format("What follows {} depends on the input's values, and was not examined.",
                  first.remainder->asker));
  if (runs_on_cpu(advice.target)) return std::move(first.graph);
  Check{"dynamic-shape", kFixedShapes, Remedy::kEdit, Effect::kRefused}.report(
      advice, {first.remainder->asker},
      "A shape, a branch or a loop depends on the input's values.",
      "Cut the model there, and run the rest on the CPU.");
  return std::move(first.graph);
}

}  // namespace

Subject at_plausible_sizes(std::vector<TensorInfo> inputs, const Shapes& shapes, Advice& advice,
                           const std::function<Graph(const Shapes&, Advice&)>& import) {
  std::erase_if(inputs,
                [](const TensorInfo& x) { return std::ranges::count(x.shape, kDynamic) == 0; });
  if (inputs.empty()) return {import(shapes, advice)};
  std::string first_failure;
  for (size_t guess = 0; guess < onnx::kGuesses; ++guess) {
    Shapes all = shapes;
    std::vector<std::string> taken;
    for (const TensorInfo& input : inputs) {
      all[input.name] = onnx::plausible_shape(input.shape, guess);
      taken.push_back(fmt::format("'{}' {}", input.name, to_string(all[input.name])));
    }
    Advice trial = advice;
    trial.notes.push_back(fmt::format(
        "The model has open dimensions, so this advice is for {}. --shape gives others.",
        some_of(taken, ", ")));
    try {
      Graph graph = import(all, trial);
      advice = std::move(trial);
      return {std::move(graph), std::move(inputs)};
    } catch (const UnsupportedError&) {
      throw;
    } catch (const SystemError&) {
      throw;
    } catch (const Error& error) {
      if (first_failure.empty())
        first_failure = fmt::format("{}: {}", some_of(taken, ", "), error.what());
    }
  }
  fail<InputError>(
      "no usual sizes fit its open dimensions; give them with --shape (shapes= in Python). With {}",
      first_failure);
}

Graph import_known_part(const Model& model, const Shapes& shapes, Advice& advice) {
  std::vector<bool> is_unknown;
  try {
    // It does not mind an unknown node that no output needs.
    return import_up_to_a_decision(model, shapes, advice);
  } catch (const Error&) {
    for (const onnx::Node& node : model.nodes) {
      std::set<std::string> visited, names;
      find_unknown(model, node, visited, names);
      for (const std::string& op : names) add_unknown(node.name, op, advice);
      is_unknown.push_back(!names.empty());
    }
    if (std::ranges::count(is_unknown, true) == 0) throw;
  }
  try {
    Graph graph = import_up_to_a_decision(with_stand_ins(model, is_unknown), shapes, advice);
    advice.notes.emplace_back(
        "Each unknown operator is assumed to keep the shape of its first input, and to take no "
        "time.");
    return graph;
  } catch (const Error&) {
    advice.notes.emplace_back(
        "The nodes that follow an unknown operator were not examined, since their shapes are "
        "unknown.");
    return import_up_to_a_decision(cut_short(model, is_unknown), shapes, advice);
  }
}

}  // namespace edgewise::advice
