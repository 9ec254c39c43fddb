#include <fmt/ranges.h>

#include <set>

#include "backends/qnn/loaded_step.h"
#include "base/checksum.h"
#include "export/htp/htp.h"
#include "passes/half_hazards.h"
#include "plan/runtime.h"

namespace edgewise::qnn {
namespace {

/// The integers that the HTP computes a float node in, if it lies between Dequantize and Quantize.
std::optional<DType> grid_of(const Graph& graph, const Node& node) {
  if (graph.producer(root_of(graph, node.inputs[0]), Op::kDequantize) == nullptr) return {};
  for (const Node& reader : graph.nodes) {
    if (reader.op == Op::kQuantize && root_of(graph, reader.inputs[0]) == node.outputs[0]) {
      return graph.type(reader.outputs[0]).dtype;
    }
  }
  return std::nullopt;
}

std::string precision_of(const Graph& graph) {
  std::set<std::string_view> precisions;
  for (const Node& node : graph.nodes) {
    if (node.op.is(Op::kView, Op::kQuantize, Op::kDequantize)) continue;
    const DType dtype = graph.type(node.outputs[0]).dtype;
    if (const auto grid = dtype == DType::kUint8 ? dtype : grid_of(graph, node)) {
      precisions.insert(size_of(*grid) == 1 ? "int8" : "int16");
    } else if (is_float(dtype) || is_float(graph.type(node.inputs[0]).dtype)) {
      precisions.insert("float16");
    }
  }
  return fmt::format("{}", fmt::join(precisions, "+"));
}

std::vector<std::string> sources_of(const Graph& graph) {
  std::vector<std::string> sources;
  std::set<std::string_view> seen;
  for (const Node& node : graph.nodes) {
    for (const std::string& source : node.sources) {
      if (seen.insert(source).second) sources.push_back(source);
    }
  }
  return sources;
}

/// Hands each segment whole to Qualcomm's compiler, which chooses its own kernels and layouts.
class HtpRuntime : public Runtime {
 public:
  HtpRuntime(const htp::Soc& soc, std::string_view family) : soc_(soc), family_(family) {}

  RuntimeTarget target() const override {
    return {std::string(kRuntime), family_, driver().kernel_set};
  }

  Handover handover() const override {
    const Accelerator::Costs& costs = htp::target().costs;
    // A call has a tensor each way.
    return {.nanoseconds = 1e9 * costs.call_seconds / 2,
            .nanoseconds_per_byte = 1e9 / costs.memory_bytes_per_second};
  }

  Verdict judge(const Graph& graph, const Node& node) const override {
    if (const Refusal reason = htp::target().refusal(graph, node)) return {.reason = *reason};
    if (!may_saturate(node.half_hazard) && !node.op.is(Op::kQuantize, Op::kDequantize) &&
        !grid_of(graph, node)) {
      return {.reason = std::string(describe(node.half_hazard))};
    }
    return {1e9 * htp::target().seconds(graph, node)};
  }

  Lowered lower(const Graph& segment, const PlanOptions& /*options*/) const override {
    Step step{.runtime = std::string(kRuntime),
              .kernel = std::string(kKernel),
              .op = ops::Delegate{soc_.model, precision_of(segment)},
              .sources = sources_of(segment),
              .nanoseconds = 1e9 * htp::target().costs.call_seconds};
    for (const Node& node : segment.nodes) {
      step.nanoseconds += 1e9 * htp::target().seconds(segment, node);
    }
    Graph graph = segment;
    for (int64_t i = 0; i < std::ssize(graph.inputs); ++i) {
      graph.inputs[i].name = input_name(i);
      step.inputs.push_back(row_major(graph.type(graph.inputs[i].value), Space::kInput, i));
    }
    for (int64_t i = 0; i < std::ssize(graph.outputs); ++i) {
      graph.outputs[i].name = output_name(i);
      step.outputs.push_back(row_major(graph.type(graph.outputs[i].value), Space::kOutput, i));
    }
    const std::string model = onnx::write_model(htp::lower(htp::legalize(std::move(graph))).model);
    const Tensor bytes({DType::kUint8, {std::ssize(model)}});
    std::ranges::copy(model, bytes.data<char>());
    step.inputs.push_back(row_major(bytes.type(), Space::kWeights, 0));
    step.key = checksum(model);
    return {{{std::move(step)}},
            {{.source = bytes, .value = -1, .shape = bytes.shape(), .layout = bytes.layout()}}};
  }

 private:
  const htp::Soc& soc_;
  std::string family_;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(std::string_view family, const Device* device) {
  if (device == nullptr) {
    const htp::Soc& soc = htp::find_soc(family);
    return std::make_unique<HtpRuntime>(soc, soc.name);
  }
  // The device compiles for itself, so a chip that we do not know gets the usual one's costs.
  const std::string& chip = device->info().family;
  const bool known = std::ranges::count(htp::kSocs, chip, &htp::Soc::name) > 0;
  return std::make_unique<HtpRuntime>(htp::find_soc(known ? chip : ""), chip);
}

}  // namespace edgewise::qnn
