// Advice for Apple's Neural Engine, read off the program that export would write.
#include "export/advice/advice.h"
#include "export/ane/ane.h"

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
    if (!ane::target().refusal(graph, node)) {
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

std::optional<Finding> examine_operation(const coreml::Program& program, const Operation& op) {
  const ane::Hazard hazard = ane::hazard_of(program, op);
  if (hazard == ane::Hazard::kOffEngine) {
    return Finding{.kind = "unsupported-operator",
                   .nodes = {op.source},
                   .reason = "Gathers and integer arithmetic may run on the CPU.",
                   .source = "Apple, README of ml-ane-transformers",
                   .cure = "Keep them at the start or the end of the model, as an embedding is."};
  }
  if (hazard == ane::Hazard::kTooLong) {
    return Finding{
        .kind = "long-axis",
        .nodes = {op.source},
        .reason = fmt::format("An axis longer than {} may send the node to another processor.",
                              ane::target().max_extent),
        .source = kCostModel,
        .cure = "Cut the tensor into parts along that axis.",
        .cost_ms = 1e3 * ane::seconds(program, op)};
  }
  if (op.type != "transpose") return std::nullopt;
  return Finding{
      .kind = "transpose",
      .nodes = {op.source},
      .reason = "A transpose survives the export here, and copies its tensor.",
      .source = kArticle,
      .cure = "Keep inputs, outputs and windows channels first. Attention's keys need theirs.",
      .cost_ms = 1e3 * ane::seconds(program, op)};
}

void add_compile_risks(const Graph& written, const Graph& legal, Advice& advice) {
  const ane::Proxies before = ane::proxies_of(written);
  const ane::Proxies after =
      ane::proxies_of(ane::lower(legal, {.prefer = ExportOptions::Prefer::kLoadTime}));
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
            "Matmuls have a batch of {}. Large batches are a suspected cause of slow first loads.",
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
  Graph legal = ane::legalize(written);
  add_overflows(legal, true, advice);
  if (add_refusals(subject, legal, ane::target(), "coremltools' definitions of MIL's operations",
                   advice)) {
    legal = without_refused(std::move(legal));
  }
  const coreml::Program program = ane::lower(legal, {});
  advice.estimated_ms = 1e3 * ane::seconds(program);
  add_padding(written, program, advice);
  for (const Operation& op : program.operations) {
    if (const auto finding = examine_operation(program, op)) advice.findings.push_back(*finding);
  }
  add_wrapped_convs(written, advice, [&](const Node&, std::span<const std::string> names) {
    const bool became_linear = std::ranges::any_of(program.operations, [&](const Operation& op) {
      return op.type == "linear" && std::ranges::count(names, op.source) > 0;
    });
    // The cost model has `linear` make the same moves, but not as two more operators.
    return became_linear ? 2 * ane::target().costs.node_seconds : 0;
  });
  add_compile_risks(written, legal, advice);
}

}  // namespace edgewise::advice
