// Advice for Apple's Neural Engine, read off the program that export would write.
#include "export/advice/advice.h"
#include "export/ane/ane.h"

namespace edgewise::advice {
namespace {

using coreml::Operation;

constexpr const char* kArticle = "Apple, \"Deploying Transformers on the Apple Neural Engine\"";
constexpr const char* kReadme = "Apple, README of ml-ane-transformers";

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
    const std::string name(node.name());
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

/// Whether padding at least doubles a tensor.
bool is_padded(const TensorType& type) {
  return type.rank() > 0 && type.count() > 0 &&
         ane::padded_bytes(type) >= 2 * Accelerator::stored_bytes(type);
}

void add_padding(const Graph& written, const coreml::Program& program, Advice& advice) {
  // The tensor is written once and read once.
  const auto report = [&](const TensorType& type, const std::string& node, Remedy remedy,
                          const char* cure) {
    const int64_t stored = Accelerator::stored_bytes(type), padded = ane::padded_bytes(type);
    Check{"padded-last-axis", kArticle, remedy}.report(
        advice, {node},
        fmt::format(
            "A last axis of {} is padded to 64 bytes, so its tensor is {:.1f} times as large.",
            type.shape.back(), static_cast<double>(padded) / static_cast<double>(stored)),
        cure, 2e3 * (ane::stream_seconds(padded) - ane::stream_seconds(stored)));
  };
  std::set<int64_t> still_padded;
  for (const Operation& op : program.operations) {
    const TensorType& type = program.type(op.result);
    if (!is_padded(type)) continue;
    still_padded.insert(type.count());
    if (op.type == "cast") {
      report(type, op.source, Remedy::kEdit,
             "Give the input or output another order of axes, such as channels first.");
    } else if (op.type != "reshape" && type.shape.back() > 1) {
      // A reduction's result has one element there, whatever the model's sizes are.
      report(
          type, op.source, Remedy::kRetrain,
          "Make the last axis a multiple of 32 elements: another width, or another window size.");
    }
  }
  const std::vector<bool> own = own_tensors(written);
  for (const Node& node : written.nodes) {
    const TensorType& type = written.type(node.outputs[0]);
    if (!own[node.outputs[0]] || !is_padded(type) || still_padded.contains(type.count())) continue;
    report(type, std::string(node.name()), Remedy::kExport,
           "Put a long axis last, as in (B, C, 1, S).");
  }
}

void examine_operation(const coreml::Program& program, const Operation& op, Advice& advice) {
  const double ms = 1e3 * ane::seconds(program, op);
  if (op.type == "transpose") {
    Check{"transpose", kArticle}.report(
        advice, {op.source}, "A transpose survives the export here, and copies its tensor.",
        "Keep inputs, outputs and windows channels first. Attention's keys need theirs.", ms);
  }
  if (ane::hazard_of(program, op) == ane::Hazard::kOffEngine) {
    Check{"unsupported-operator", kReadme}.report(
        advice, {op.source}, "Gathers and integer arithmetic may run on the CPU.",
        "Keep them at the start or the end of the model, as an embedding is.");
  } else if (ane::hazard_of(program, op) == ane::Hazard::kTooLong) {
    Check{"long-axis"}.report(
        advice, {op.source},
        fmt::format("An axis longer than {} may send the node to another processor.",
                    ane::target().max_extent),
        "Cut the tensor into parts along that axis.", ms);
  }
}

void add_large_batch(const Graph& written, int64_t before, int64_t after, Advice& advice) {
  const Check check{"compile-time", "A user's report, apple/coremltools issue 2300",
                    after < before ? Remedy::kExport : Remedy::kEdit, Effect::kSlowLoad};
  for (const Node& node : written.nodes) {
    if (before < kLargeBatch || ane::batch_of(written, node) != before) continue;
    check.report(
        advice, node.sources,
        fmt::format(
            "Matmuls have a batch of {}. Large batches are a suspected cause of slow first loads.",
            before),
        after < before
            ? fmt::format("Export with --prefer load-time, which folds the batch to {}.", after)
            : "Use a smaller batch, and call the model more often.");
  }
}

void add_compile_risks(const Graph& written, const Graph& legal, Advice& advice) {
  const ane::Proxies before = ane::proxies_of(written);
  const ane::Proxies after =
      ane::proxies_of(ane::lower(legal, {.prefer = ExportOptions::Prefer::kLoadTime}));
  add_large_batch(written, before.largest_batch, after.largest_batch, advice);
  const int64_t packages =
      std::max(ceil_div(after.operators, kManyOperators), ceil_div(after.depth, kGreatDepth));
  if (packages <= 1 && before.operators <= kManyOperators && before.depth <= kGreatDepth) return;
  const Check check{"compile-time", fmt::format("{}; apple/coremltools issue 1900", kReadme),
                    Remedy::kExport, Effect::kSlowLoad};
  check.report(
      advice, names_at(written, written.outputs[0].value),
      fmt::format("The model has {} operators, in chains of up to {}. The first load grows with "
                  "the one, and is reported to grow faster with the other.",
                  before.operators, before.depth),
      fmt::format("Export with --prefer load-time, for {} operators in chains of up to {}{}.",
                  after.operators, after.depth,
                  packages > 1 ? fmt::format(", and with --packages {}", packages) : ""));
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
  for (const Operation& op : program.operations) examine_operation(program, op, advice);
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
