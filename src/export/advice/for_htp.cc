// Advice for Qualcomm's NPU.
#include <algorithm>
#include <set>

#include "export/advice/common.h"
#include "frontend/import.h"
#include "ops/convolution.h"
#include "ops/op.h"
#include "ops/pool.h"
#include "ops/rows.h"
#include "passes/rules.h"

namespace edgewise::advice {
namespace {

std::string guide(std::string_view page) {
  return fmt::format("Qualcomm, QNN HTP network design recommendations, \"{}\"", page);
}
constexpr std::string_view kGeneralPage = "Other Performance and Energy Guidelines";

void add_layer_findings(const Graph& prepared, const Accelerator& htp, Advice& advice) {
  for (const Node& node : prepared.nodes) {
    if (node.op.as<ops::Convolution>()) {
      const auto finding =
          odd_channels(prepared, node, htp.channel_multiple, 1e3 * htp.seconds(prepared, node),
                       guide("Number of Channels"));
      if (finding) advice.findings.push_back(*finding);
    } else if (is_transcendental(node.op)) {
      advice.findings.push_back(
          {.kind = "unfused-activation",
           .nodes = node.sources,
           .reason = fmt::format("{} does not fuse with a convolution, so it is a pass of its own.",
                                 node.op.name()),
           .source = guide("Choice of Activation functions"),
           .cure = "Use ReLU, ReLU6, leaky ReLU or hard-swish, which do.",
           .remedy = Remedy::kRetrain,
           .cost_ms = 1e3 * htp.seconds(prepared, node)});
    }
  }
}

void add_global_pools(const Graph& written, const Accelerator& htp, Advice& advice) {
  for (const Node* pool : find_global_pools(written)) {
    const auto bytes =
        static_cast<double>(Accelerator::stored_bytes(written.type(pool->inputs[0])));
    advice.findings.push_back(
        {.kind = "global-pooling",
         .nodes = pool->sources,
         .reason = "A global pool needs its whole input, so the layers around it cannot run tile "
                   "by tile.",
         .source = guide(kGeneralPage),
         .cure =
             "Drop the pools that add little accuracy, such as those of squeeze-and-excitation.",
         .remedy = Remedy::kRetrain,
         // As if that input went to memory and back.
         .cost_ms = 2e3 * bytes / htp.costs.memory_bytes_per_second});
  }
}

/// Follows the order in which the HTP keeps each tensor: channels last for windows, and otherwise
/// as written. Calls visit(reader's result, operand) where the order changes.
template <typename Visit>
void for_each_transpose(const Graph& graph, const Visit& visit) {
  std::map<ValueId, Layout> orders;
  // Empty for a constant or a broadcast, which need no transpose.
  const auto order_of = [&](ValueId x) -> std::optional<Layout> {
    const auto [root, view] = look_through_view(graph, x);
    if (graph.constant(root) != nullptr || view.repeats()) return std::nullopt;
    const auto held = orders.find(root);
    return (held == orders.end() ? view : held->second.through(view).value_or(view)).compacted();
  };
  const auto plain = [&](ValueId x) { return Layout::identity(graph.type(x).count()); };
  const auto as_image = [&](ValueId x) {
    return graph.type(x).rank() > 2 ? Layout::channels_last(graph.shape(x)) : plain(x);
  };
  for (const Node& node : graph.nodes) {
    if (node.op == OpKind::kView || node.inputs.empty() || node.op.as<ops::Reduce>()) continue;
    const ValueId y = node.outputs[0];
    const bool is_elementwise = node.op.has(kElementwise);
    const auto first =
        std::ranges::find_if(node.inputs, [&](ValueId x) { return order_of(x).has_value(); });
    if (first == node.inputs.end()) continue;
    const bool on_images =
        node.op.is(OpKind::kConv, OpKind::kConvTranspose) || node.op.as<ops::Pool>() ||
        node.op == OpKind::kResize ||
        ((node.op.is(OpKind::kConcat, OpKind::kPad)) && order_of(*first) == as_image(*first));
    const auto wanted = [&](ValueId x) {
      return is_elementwise ? *order_of(*first) : on_images ? as_image(x) : plain(x);
    };
    for (const ValueId x : node.inputs) {
      if (order_of(x) && order_of(x) != wanted(x)) visit(y, x);
    }
    orders[y] = wanted(y);
  }
  for (const Port& port : graph.outputs) {
    if (order_of(port.value) && order_of(port.value) != plain(port.value))
      visit(port.value, port.value);
  }
}

void add_transposes(const Graph& written, const Graph& exported, const Accelerator& htp,
                    Advice& advice) {
  std::set<std::string> known;
  for (const Node& node : written.nodes) known.insert(node.sources.begin(), node.sources.end());
  const Graph graph = rewrite(exported, std::array{Rule(rules::merge_views)});
  for_each_transpose(graph, [&](ValueId y, ValueId x) {
    // An exported node is named after the model's, as in "conv1/Transpose".
    std::vector<std::string> names = names_at(graph, y);
    for (std::string& name : names) {
      const std::string stem = name.substr(0, name.rfind('/'));
      if (!known.contains(name) && known.contains(stem)) name = stem;
    }
    const bool at_port = graph.producer(look_through_view(graph, x).root) == nullptr || x == y;
    advice.findings.push_back(
        {.kind = "transpose",
         .nodes = names,
         .reason = at_port ? "An input or output is transposed, since the HTP keeps channels last."
                           : "A transpose survives the export here, and copies its tensor.",
         .source = guide(kGeneralPage),
         .cure = at_port
                     ? "Give the model inputs and outputs with their channels last."
                     : "Keep the axes in one order. For attention, time export --heads split too.",
         .cost_ms = 1e3 * htp.transpose_seconds(Accelerator::stored_bytes(graph.type(x)))});
  });
}

void add_wrapped_convs(const Graph& written, const Accelerator& htp, Advice& advice) {
  for (const WrappedConv& wrapped : find_wrapped_convs(written)) {
    const double seconds = htp.transpose_seconds(Accelerator::stored_bytes(wrapped.input)) +
                           htp.transpose_seconds(Accelerator::stored_bytes(wrapped.output));
    advice.findings.push_back(linear_as_conv(wrapped, 1e3 * seconds));
  }
}

}  // namespace

void examine_for_htp(const Subject& subject, const htp::Soc& soc, Advice& advice) {
  constexpr std::string_view kCompiler = "What export writes for the HTP; see docs/qualcomm.md";
  const Graph& written = subject.written;
  const Graph prepared = htp::prepare(written);
  std::optional<htp::Spelling> spelling;
  try {
    spelling = htp::spell(prepared, soc);
    advice.estimated_ms = 1e3 * spelling->seconds;
  } catch (const Error& error) {
    if (!add_refusals(prepared, htp::refusal, kCompiler, advice))
      advice.notes.emplace_back(error.what());
    for (const Node& node : prepared.nodes) {
      if (!htp::refusal(prepared, node))
        advice.estimated_ms += 1e3 * soc.target.seconds(prepared, node);
    }
  }
  add_dynamic_shapes(subject, advice);
  add_high_ranks(written, soc.target.max_rank, kCompiler, advice);
  // A float model runs in float16.
  if (std::ranges::count(prepared.nodes, Op::kDequantize, &Node::op) == 0) {
    add_overflows(prepared, false, advice);
  }
  add_layer_findings(prepared, soc.target, advice);
  add_global_pools(written, soc.target, advice);
  add_wrapped_convs(written, soc.target, advice);
  if (spelling) add_transposes(written, onnx::import_model(spelling->model), soc.target, advice);
}

}  // namespace edgewise::advice
