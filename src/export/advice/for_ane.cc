// Advice for Apple's Neural Engine, read off the program that export would write.
#include <algorithm>
#include <set>

#include "export/advice/common.h"
#include "export/ane/ane.h"
#include "export/ane/costs.h"
#include "export/ane/hazards.h"
#include "export/ane/lower.h"
#include "ops/op.h"

namespace edgewise::advice {
namespace {

using coreml::Operation;

constexpr const char* kArticle = "Apple, \"Deploying Transformers on the Apple Neural Engine\"";

/// Where the reports of slow loads begin. They are our reading of few reports, not Apple's limits.
constexpr int64_t kLargeBatch = 32;
constexpr int64_t kManyOperators = 500;
constexpr int64_t kGreatDepth = 300;

/// `graph`, with the operands of refused nodes as outputs and their results as inputs.
Graph without_refused(Graph graph) {
  std::vector<NodeId> kept;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (!ane::refusal(graph, node)) {
      kept.push_back(id);
      continue;
    }
    const std::string name = std::string(node.name());
    for (const ValueId x : node.inputs) {
      if (graph.constant(x) == nullptr && graph.type(x).count() > 0)
        graph.outputs.push_back({name, x});
    }
    for (const ValueId y : node.outputs) {
      graph.values[y].producer = kNoNode;
      graph.inputs.push_back({name, y});
    }
  }
  return without_dead_code(graph, kept);
}

/// For a tensor that padding at least doubles. It is written once and read once.
std::optional<Finding> padded_last_axis(const TensorType& type, const std::string& node) {
  const int64_t stored = Accelerator::stored_bytes(type), padded = ane::padded_bytes(type);
  if (stored == 0 || padded < 2 * stored || type.rank() == 0) return std::nullopt;
  return Finding{
      .kind = "padded-last-axis",
      .nodes = {node},
      .reason = fmt::format(
          "A last axis of {} is padded to 64 bytes, so its tensor is {:.1f} times as large.",
          type.shape.back(), static_cast<double>(padded) / static_cast<double>(stored)),
      .source = kArticle,
      .cure =
          "Make the last axis a multiple of 32 elements: another width, or another window size.",
      .remedy = Remedy::kRetrain,
      .cost_ms = 2e3 * (ane::stream_seconds(padded) - ane::stream_seconds(stored))};
}

void add_padding(const Graph& written, const coreml::Program& program, Advice& advice) {
  std::set<int64_t> still_padded;
  for (const Operation& op : program.operations) {
    const TensorType& type = program.type(op.result);
    std::optional<Finding> finding = padded_last_axis(type, op.source);
    if (!finding) continue;
    still_padded.insert(type.count());
    if (op.type == "cast") {
      finding->cure = "Give the input or output another order of axes, such as channels first.";
      finding->remedy = Remedy::kEdit;
    } else if (op.type == "reshape" || type.shape.back() == 1) {
      // A reduction's result has one element there, whatever the model's sizes are.
      continue;
    }
    advice.findings.push_back(std::move(*finding));
  }
  const std::vector<bool> own = own_tensors(written);
  for (const Node& node : written.nodes) {
    const TensorType& type = written.type(node.outputs[0]);
    if (!own[node.outputs[0]] || node.sources.empty() || still_padded.contains(type.count()))
      continue;
    if (std::optional<Finding> finding = padded_last_axis(type, node.sources[0])) {
      finding->cure = "Put a long axis last, as in (B, C, 1, S).";
      finding->remedy = Remedy::kExport;
      advice.findings.push_back(std::move(*finding));
    }
  }
}

void add_transposes(const coreml::Program& program, Advice& advice) {
  for (const Operation& op : program.operations) {
    if (op.type != "transpose") continue;
    advice.findings.push_back(
        {.kind = "transpose",
         .nodes = {op.source},
         .reason = "A transpose survives the export here, and copies its tensor.",
         .source = kArticle,
         .cure = "Keep inputs, outputs and windows channels first. Attention's keys need theirs.",
         .cost_ms = 1e3 * ane::seconds(program, op)});
  }
}

void add_hazards(const coreml::Program& program, Advice& advice) {
  using Kind = ane::Hazard::Kind;
  for (const auto& [kind, op] : ane::find_hazards(program)) {
    if (kind == Kind::kFloat32) continue;
    const bool too_long = kind == Kind::kTooLong;
    advice.findings.push_back(
        {.kind = too_long ? "long-axis" : "unsupported-operator",
         .nodes = {op->source},
         .reason = too_long ? fmt::format(
                                  "An axis longer than {} may send the node to another processor.",
                                  ane::target().max_extent)
                            : "Gathers and integer arithmetic may run on the CPU.",
         .source = too_long ? kCostModel : "Apple, README of ml-ane-transformers",
         .cure = too_long ? "Cut the tensor into parts along that axis."
                          : "Keep them at the start or the end of the model, as an embedding is.",
         .cost_ms = too_long ? std::optional(1e3 * ane::seconds(program, *op)) : std::nullopt});
  }
}

void add_wrapped_convs(const Graph& written, const coreml::Program& program, Advice& advice) {
  for (const WrappedConv& wrapped : find_wrapped_convs(written)) {
    const auto became_linear = [&](const Operation& op) {
      return op.type == "linear" && std::ranges::count(wrapped.names, op.source) > 0;
    };
    if (std::ranges::none_of(program.operations, became_linear)) continue;
    // The cost model has `linear` make the same moves, but not as two more operators.
    advice.findings.push_back(linear_as_conv(wrapped, 2e3 * ane::target().costs.node_seconds));
  }
}

void add_compile_risks(const Graph& written, const Graph& prepared, Advice& advice) {
  const ane::Proxies before = ane::proxies_of(written);
  const ane::Proxies after =
      ane::proxies_of(ane::lower(prepared, {.prefer = ane::Options::Prefer::kLoadTime}));
  const auto add = [&](std::vector<std::string> nodes, std::string reason, std::string source,
                       std::string cure, Remedy remedy) {
    advice.findings.push_back({"compile-time", Effect::kSlowLoad, std::move(nodes),
                               std::move(reason), std::move(source), std::move(cure), remedy,
                               std::nullopt});
  };
  std::vector<std::string> batched;
  for (const Node& node : written.nodes) {
    if (before.largest_batch >= kLargeBatch &&
        ane::batch_of(written, node) == before.largest_batch) {
      batched.insert(batched.end(), node.sources.begin(), node.sources.end());
    }
  }
  if (!batched.empty()) {
    const bool folds = after.largest_batch < before.largest_batch;
    add(batched,
        fmt::format(
            "Products have a batch of {}. Large batches are a suspected cause of slow first loads.",
            before.largest_batch),
        "A user's report, apple/coremltools issue 2300",
        folds ? fmt::format("Export with --prefer load-time, which folds the batch to {}.",
                            after.largest_batch)
              : "Use a smaller batch, and call the model more often.",
        folds ? Remedy::kExport : Remedy::kEdit);
  }
  const int64_t packages =
      std::max(ceil_div(after.operators, kManyOperators), ceil_div(after.depth, kGreatDepth));
  if (packages > 1 || before.operators > kManyOperators || before.depth > kGreatDepth) {
    add(names_at(written, written.outputs[0].value),
        fmt::format(
            "The model has {} operators, in chains of up to {}. The first load grows with the one, "
            "and is reported to grow faster with the other.",
            before.operators, before.depth),
        "Apple, README of ml-ane-transformers; apple/coremltools issue 1900",
        fmt::format("Export with --prefer load-time, for {} operators in chains of up to {}{}.",
                    after.operators, after.depth,
                    packages > 1 ? fmt::format(", and with --packages {}", packages) : ""),
        Remedy::kExport);
  }
}

}  // namespace

void examine_for_ane(const Subject& subject, Advice& advice) {
  const Graph& written = subject.written;
  add_dynamic_shapes(subject, advice);
  add_high_ranks(written, ane::target().max_rank, "coremltools' check of an ML Program", advice);
  Graph prepared = ane::prepare(written);
  add_overflows(prepared, true, advice);
  if (add_refusals(prepared, ane::refusal, "coremltools' definitions of MIL's operations",
                   advice)) {
    prepared = without_refused(std::move(prepared));
  }

  const coreml::Program program = ane::lower(prepared, {});
  advice.estimated_ms = 1e3 * ane::target().costs.call_seconds;
  for (const Operation& op : program.operations)
    advice.estimated_ms += 1e3 * ane::seconds(program, op);
  add_padding(written, program, advice);
  add_transposes(program, advice);
  add_hazards(program, advice);
  add_wrapped_convs(written, program, advice);
  add_compile_risks(written, prepared, advice);
}

}  // namespace edgewise::advice
