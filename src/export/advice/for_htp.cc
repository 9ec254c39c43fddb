// Advice for Qualcomm's NPU.
#include "export/advice/advice.h"
#include "export/htp/htp.h"

namespace edgewise::advice {
namespace {

std::string guide(std::string_view page = "Other Performance and Energy Guidelines") {
  return fmt::format("Qualcomm, QNN HTP network design recommendations, \"{}\"", page);
}

void examine_node(const Graph& legal, const Node& node, Advice& advice) {
  const double ms = 1e3 * htp::target().seconds(legal, node);
  add_odd_channels(legal, node, htp::target().channel_multiple, ms, guide("Number of Channels"),
                   advice);
  if (!is_transcendental(node.op)) return;
  Check{"unfused-activation", guide("Choice of Activation functions"), Remedy::kRetrain}.report(
      advice, node.sources,
      fmt::format("{} does not fuse with a convolution, so it is a pass of its own.",
                  node.op.name()),
      "Use ReLU, ReLU6, leaky ReLU or hard-swish, which do.", ms);
}

void add_global_pool(const Graph& written, const Node& pool, Advice& advice) {
  // It costs as if its input went to memory and back.
  const auto bytes = static_cast<double>(Accelerator::stored_bytes(written.type(pool.inputs[0])));
  Check{"global-pooling", guide(), Remedy::kRetrain}.report(
      advice, pool.sources,
      "A global pool needs its whole input, so the layers around it cannot run tile by tile.",
      "Drop the pools that add little accuracy, such as those of squeeze-and-excitation.",
      2e3 * bytes / htp::target().costs.memory_bytes_per_second);
}

void add_transpose(const htp::Transpose& transpose, Advice& advice) {
  const auto& [nodes, at_port, bytes] = transpose;
  Check{"transpose", guide()}.report(
      advice, nodes,
      at_port ? "An input or output is transposed, since the HTP keeps channels last."
              : "A transpose survives the export here, and copies its tensor.",
      at_port ? "Give the model inputs and outputs with their channels last."
              : "Keep the axes in one order. For attention, time export --heads split too.",
      1e3 * htp::target().transpose_seconds(bytes));
}

}  // namespace

void examine_for_htp(const Subject& subject, Advice& advice) {
  const Accelerator& target = htp::target();
  const Graph &written = subject.written, legal = htp::legalize(written);
  const bool is_refused = add_refusals(
      subject, legal, target, "What export writes for the HTP; see docs/qualcomm.md", advice);
  try {
    const htp::Exported exported = htp::lower(legal);
    advice.estimated_ms = 1e3 * exported.seconds;
    for (const auto& each : exported.transposes) add_transpose(each, advice);
  } catch (const UnsupportedError& error) {
    if (!is_refused) advice.notes.emplace_back(error.what());
    for (const Node& node : legal.nodes) {
      if (!target.refusal(legal, node)) advice.estimated_ms += 1e3 * target.seconds(legal, node);
    }
  }
  // A float model runs in float16.
  if (!is_quantized(legal)) add_overflows(legal, false, advice);
  for (const Node& node : legal.nodes) examine_node(legal, node, advice);
  for (const Node& node : written.nodes) {
    if (is_global_pool(written, node)) add_global_pool(written, node, advice);
  }
  add_wrapped_convs(written, advice, [&](const Node& conv, std::span<const std::string>) {
    return target.transpose_seconds(Accelerator::stored_bytes(written.type(conv.inputs[0]))) +
           target.transpose_seconds(Accelerator::stored_bytes(written.type(conv.outputs[0])));
  });
}

}  // namespace edgewise::advice
