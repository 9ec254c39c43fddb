#include "quantize/source/staged_runner.h"

#include "base/interrupt.h"
#include "exec/feeds.h"
#include "frontend/import.h"
#include "graph/substitute.h"
#include "legalize/kernels.h"
#include "plan/planner.h"

namespace edgewise::quant {
namespace {

/// The bytes of `last` after those of `whole`. The next stage knows their shape.
Tensor appended(const Tensor& whole, const Tensor& last) {
  Tensor both({whole.dtype(), {whole.count() + last.count()}});
  std::copy_n(last.storage(), last.type().bytes(),
              std::copy_n(whole.storage(), whole.type().bytes(), both.data<std::byte>()));
  return both;
}

ValueId with_axis_last(Builder& builder, ValueId x, int64_t from_end) {
  Dims order = all_axes(builder.type(x).rank());
  if (std::ssize(order) < -from_end) return x;
  std::rotate(order.end() + from_end, order.end() + from_end + 1, order.end());
  return builder.transpose(x, order);
}

}  // namespace

StagedRunner::StagedRunner(onnx::Model model, Taps taps, bool prefer_size, Machine machine)
    : model_(std::move(model)),
      taps_(std::move(taps)),
      prefer_size_(prefer_size),
      machine_(machine) {
  for (const auto& [name, tap] : taps_) results_.resize(std::max(results_.size(), tap.result + 1));
}

const Runner::Results& StagedRunner::run(std::span<const Tensor> inputs) {
  constexpr uint64_t kMostTurns = 1'000'000;
  for (std::vector<Tensor>& each : results_) each.clear();
  std::vector<Tensor> carried(inputs.begin(), inputs.end());
  Arguments arguments;
  for (const Tensor& input : inputs) append_shape(arguments, to_ints(input.shape()));
  const onnx::Remainder* entry = nullptr;
  for (uint64_t turn = 0; turn < kMostTurns; ++turn) {
    stop_if_interrupted();
    Stage& stage = enter(entry, arguments);
    const size_t given = carried.size();
    const std::vector<Tensor> tensors = run_stage(stage, std::exchange(carried, {}), turn);
    const std::optional<StageExit>& exit = stage.imported.links.exit;
    if (!exit) {
      if (taps_.empty()) results_.clear();
      for (size_t i = given; taps_.empty() && i < tensors.size(); ++i)
        results_.push_back({tensors[i]});
      return results_;
    }
    arguments.clear();
    for (const Size size : exit->arguments) arguments.push_back(stage.matcher.values()(size));
    if (exit->decider) append_decision(arguments, tensors[*exit->decider].ref());
    for (const auto& [tensor, last] : exit->carried)
      carried.push_back(last ? appended(tensors[tensor], tensors[*last]) : tensors[tensor]);
    const std::shared_ptr<const onnx::Remainder>& remainder = stage.imported.remainder;
    entry = junctions_.try_emplace(remainder->baggage.key, remainder).first->second.get();
  }
  fail<UnsupportedError>("a loop has not ended after {} turns", kMostTurns);
}

std::vector<Tensor> StagedRunner::run_stage(Stage& stage, std::vector<Tensor> tensors,
                                            uint64_t seed) {
  const Program& program = stage.executor->program();
  std::vector<const void*> inputs;
  int64_t bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorType type = type_of(program.inputs.at(i));
    tensors[i] = tensors[i].restrided(type.shape, Layout::identity(type.count()));
    inputs.push_back(tensors[i].storage());
    bytes += type.bytes();
  }
  std::vector<void*> outputs;
  outputs.reserve(program.outputs.size());
  for (const TensorInfo& output : program.outputs)
    outputs.push_back(tensors.emplace_back(type_of(output)).data<void>());
  stage.executor->run(inputs, outputs, {}, seed);

  stage.largest = std::max(stage.largest, {bytes, stage.arguments});
  const size_t first = tensors.size() - stage.shown.size();
  for (size_t i = 0; i < stage.shown.size(); ++i)
    results_[stage.shown[i]].push_back(tensors[first + i]);
  return tensors;
}

StagedRunner::Stage& StagedRunner::enter(const onnx::Remainder* entry, const Arguments& arguments) {
  // Each holds a copy of its weights, and a model may need another one for each size.
  constexpr int64_t kMostAtOneJunction = 6;
  const auto admits = [&](Stage& stage) {
    return stage.entry == entry &&
           stage.matcher.admits(stage.imported.links, stage.program->symbols.get(), arguments);
  };
  // The newest is found first, so a fixed stage takes over from an open one that has failed.
  const auto known = std::find_if(stages_.rbegin(), stages_.rend(), admits);
  Stage* stage = known != stages_.rend() ? &*known : nullptr;
  if (stage == nullptr && std::ranges::count(stages_, entry, &Stage::entry) >= kMostAtOneJunction)
    stages_.erase(std::ranges::find(stages_, entry, &Stage::entry));
  try {
    if (stage == nullptr) stage = &compile(entry, arguments, false);
    bind(*stage, arguments);
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    // If the sizes are to blame, this says why.
    stage = &compile(entry, arguments, true);
    bind(*stage, arguments);
  }
  return *stage;
}

onnx::Stage StagedRunner::import(const onnx::Remainder* entry, const Arguments& arguments,
                                 bool is_exact) const {
  if (entry != nullptr) return onnx::import_next_stage(*entry, arguments, is_exact);
  std::vector<TensorInfo> declared(model_.inputs.size());
  std::ranges::transform(model_.inputs, declared.begin(), onnx::describe);
  const std::vector<TensorInfo> given = with_arguments(declared, arguments);
  Ranges open;
  for (size_t i = 0; i < given.size() && !is_exact; ++i) {
    std::vector<SizeRange>& ranges = open[given[i].name] =
        std::vector<SizeRange>(given[i].shape.size());
    for (size_t axis = 0; axis < std::min(ranges.size(), declared[i].shape.size()); ++axis) {
      if (const int64_t size = declared[i].shape[axis]; size != kDynamic)
        ranges[axis] = {size, size};
    }
  }
  return onnx::import_first_stage(model_, shapes_of(given), open);
}

StagedRunner::Stage& StagedRunner::compile(const onnx::Remainder* entry, const Arguments& arguments,
                                           bool is_exact) {
  onnx::Stage imported = import(entry, arguments, is_exact);
  std::vector<size_t> shown;
  const Graph graph = legalize_for_kernels(with_taps(imported.graph, shown));
  const PlanOptions options{.prefer_size = prefer_size_,
                            .outputs_are_read = imported.remainder != nullptr};
  auto program = std::make_shared<const Program>(
      with_packed_weights(make_plan(graph, machine_.backend, options)));
  Stage& stage = stages_.emplace_back();
  stage.entry = entry;
  stage.imported = std::move(imported);
  stage.program = std::move(program);
  stage.shown = std::move(shown);
  return stage;
}

Graph StagedRunner::with_taps(Graph graph, std::vector<size_t>& shown) const {
  if (taps_.empty()) return graph;
  const auto is_tap = [&](const Node& node) {
    return node.op == Op::kMul && taps_.contains(node.sources.at(0));
  };
  Builder builder(graph);
  for (size_t i = 0, count = graph.nodes.size(); i < count; ++i) {
    const Node& node = graph.nodes[i];
    if (!is_tap(node)) continue;
    const Tap& tap = taps_.at(node.sources[0]);
    graph.outputs.push_back({fmt::format("tap {}", shown.size()),
                             with_axis_last(builder, node.outputs[0], tap.channel_axis)});
    shown.push_back(tap.result);
  }
  const Rule bypass = [&](Rewriter& /*r*/, const Node& node) {
    return is_tap(node) ? std::optional(node.inputs[0]) : std::nullopt;
  };
  return rewrite(std::move(graph), std::array{bypass});
}

void StagedRunner::bind(Stage& stage, const Arguments& arguments) {
  require<UnsupportedError>(
      stage.matcher.admits(stage.imported.links, stage.program->symbols.get(), arguments),
      "the model does not take these sizes");
  if (stage.executor && stage.arguments == arguments) return;
  stage.executor.reset();
  if (stage.program->symbols != nullptr)
    stage.specialization.emplace(*stage.program, stage.matcher.values(), machine_.backend);
  stage.executor.emplace(stage.specialization ? stage.specialization->program() : stage.program,
                         machine_.backend, machine_.pool, std::span<const Device* const>(), arena_);
  stage.arguments = arguments;
}

std::vector<Graph> StagedRunner::stage_graphs() const {
  std::vector<Graph> graphs;
  for (const Stage& stage : stages_) {
    const Arguments& arguments = stage.largest.second;
    if (arguments.empty()) continue;
    const Graph& graph = stage.imported.graph;
    Arguments symbols;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!stage.imported.links.parameters.at(i)) symbols.push_back(arguments[i]);
    }
    graphs.push_back(graph.symbols != nullptr ? at_sizes(graph, symbols) : graph);
  }
  return graphs;
}

}  // namespace edgewise::quant
