#include "export/advice/common.h"

#include <algorithm>

#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/op.h"
#include "ops/rows.h"

namespace edgewise::advice {
namespace {

/// The one node that reads `x`, if there is just one and `x` is no output.
const Node* only_reader(const Graph& graph, const std::vector<int>& readers, ValueId x) {
  if (readers[x] != 1) return nullptr;
  const auto reads = [x](const Node& node) { return std::ranges::count(node.inputs, x) > 0; };
  const auto reader = std::ranges::find_if(graph.nodes, reads);
  return reader == graph.nodes.end() ? nullptr : &*reader;
}

/// Whether the channels of `y` are those of an output: no product lies between.
bool reaches_output(const Graph& graph, ValueId y) {
  std::vector<bool> reached(graph.values.size());
  reached[y] = true;
  for (size_t i = graph.values[y].producer + 1; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.op.macs(graph.types(node.inputs)) > 0 ||
        std::ranges::none_of(node.inputs, [&](ValueId x) { return reached[x]; })) {
      continue;
    }
    for (const ValueId result : node.outputs) reached[result] = true;
  }
  return std::ranges::any_of(graph.outputs, [&](const Port& port) { return reached[port.value]; });
}

bool is_pointwise_conv(const Graph& graph, const Node& node) {
  if (node.op != Op::kConv) return false;
  const Shape &w = graph.shape(node.inputs[weighted::kWeights]), &x = graph.shape(node.inputs[0]);
  return w[0] == 1 && element_count(w.from(3)) == 1 &&
         std::ranges::equal(x.from(2), graph.shape(node.outputs[0]).from(2));
}

/// Whether each pixel's channels are adjacent in `layout`, which is not so in an image itself.
bool has_channels_last(const Shape& image, const std::optional<Layout>& layout) {
  const Layout to_rows = Layout::transpose(image, channels_last_order(image.size()));
  const std::optional<Layout> rows = layout ? layout->through(to_rows) : std::nullopt;
  const auto split = rows ? rows->rows(image[1]) : std::nullopt;
  return split && split->within.is_identity() && !to_rows.is_identity();
}

}  // namespace

std::vector<std::string> names_at(const Graph& graph, ValueId x) {
  for (const Node* node = graph.producer(x); node != nullptr; node = graph.producer(x)) {
    if (!node->sources.empty() || node->inputs.empty()) return node->sources;
    x = node->inputs[0];
  }
  const auto input = std::ranges::find(graph.inputs, x, &Port::value);
  return input == graph.inputs.end() ? std::vector<std::string>{} : std::vector{input->name};
}

std::vector<bool> own_tensors(const Graph& written) {
  std::vector<bool> own(written.values.size());
  for (const Port& port : written.outputs) own[port.value] = true;
  for (const Node& node : written.nodes) {
    for (const ValueId x : node.inputs) {
      const Node* maker = written.producer(x);
      if (maker != nullptr && maker->sources != node.sources) own[x] = true;
    }
  }
  return own;
}

std::optional<Finding> odd_channels(const Graph& graph, const Node& node, int64_t multiple,
                                    double ms, std::string source) {
  const Shape& w = graph.shape(node.inputs[weighted::kWeights]);
  const bool depthwise = w[1] == 1 && w[2] == 1;
  const int64_t channels = depthwise ? w[0] : w[1], padded = round_up(channels, multiple);
  if (channels == padded || reaches_output(graph, node.outputs[0])) return std::nullopt;
  const int64_t fewer = padded - multiple;
  return Finding{
      .kind = "channels",
      .nodes = node.sources,
      .reason = fmt::format("{} channels{} cost as much as {}, the next multiple of {}.", channels,
                            w[0] > 1 && !depthwise ? " in a group" : "", padded, multiple),
      .source = std::move(source),
      .cure =
          fmt::format("Use all {}{}.", padded, fewer > 0 ? fmt::format(", or only {}", fewer) : ""),
      .remedy = Remedy::kRetrain,
      .cost_ms = ms * static_cast<double>(padded - channels) / static_cast<double>(padded)};
}

bool is_transcendental(const Op& op) {
  constexpr OpKind kOps[] = {Op::kElu,     Op::kGelu, Op::kGeluTanh, Op::kMish,
                             Op::kSigmoid, Op::kSilu, Op::kSoftplus, Op::kTanh};
  return std::ranges::find(kOps, op) != std::end(kOps);
}

std::vector<WrappedConv> find_wrapped_convs(const Graph& written) {
  const std::vector<int> readers = written.count_readers();
  std::vector<WrappedConv> found;
  for (const Node& conv : written.nodes) {
    if (!is_pointwise_conv(written, conv)) continue;
    WrappedConv wrapped{&conv, conv.sources, written.type(conv.inputs[0]),
                        written.type(conv.outputs[0])};
    // Follows views, and the elementwise nodes among them, such as those that quantize.
    const auto follow = [&](const Node* node, const auto& next, const auto& compose) {
      for (; node != nullptr; node = next(*node)) {
        if (node->op == OpKind::kView) {
          if (!compose(view_of(node->op))) return;
          wrapped.names.insert(wrapped.names.end(), node->sources.begin(), node->sources.end());
        } else if (!node->op.has(kElementwise)) {
          return;
        }
      }
    };
    // Where the elements of the convolution's input and output lie at either end.
    std::optional<Layout> before = Layout::identity(wrapped.input.count());
    std::optional<Layout> after = Layout::identity(wrapped.output.count());
    follow(
        written.producer(conv.inputs[0]),
        [&](const Node& node) { return written.producer(node.inputs[0]); },
        [&](const Layout& view) { return (before = view.through(*before)).has_value(); });
    follow(
        only_reader(written, readers, conv.outputs[0]),
        [&](const Node& node) { return only_reader(written, readers, node.outputs[0]); },
        [&](const Layout& view) {
          const bool whole = view.is_permutation() && view.count() == after->count();
          return whole && (after = view.inverse().through(*after)).has_value();
        });
    if (has_channels_last(wrapped.input.shape, before) &&
        has_channels_last(wrapped.output.shape, after)) {
      found.push_back(std::move(wrapped));
    }
  }
  return found;
}

Finding linear_as_conv(const WrappedConv& wrapped, double ms) {
  return {.kind = "linear-as-conv",
          .nodes = wrapped.names,
          .reason =
              "A linear layer is written as a 1x1 convolution between two transposes. Alone, it "
              "gains nothing that pays for them.",
          .source = kCostModel,
          .cure = "Keep it a linear layer, which needs neither transpose.",
          .remedy = Remedy::kExport,
          .cost_ms = ms};
}

bool add_refusals(const Graph& graph, const Refusal& refusal, std::string_view source,
                  Advice& advice) {
  const size_t before = advice.findings.size();
  for (const Node& node : graph.nodes) {
    const std::optional<std::string> reason = refusal(graph, node);
    if (!reason) continue;
    const bool is_custom = node.op == Op::kCustom;
    advice.findings.push_back(
        {.kind = is_custom ? "custom-operator" : "unsupported-operator",
         .effect = Effect::kRefused,
         .nodes = names_at(graph, node.outputs[0]),
         .reason = is_custom ? "A custom operator runs only on the CPU."
                             : fmt::format("{} cannot run there: {}.", node.op.name(), *reason),
         .source = std::string(source),
         .cure = "Spell it in other operators, or compute it outside the model.",
         .remedy = Remedy::kEdit});
  }
  return advice.findings.size() > before;
}

void add_high_ranks(const Graph& written, size_t max_rank, std::string_view source,
                    Advice& advice) {
  const std::vector<bool> own = own_tensors(written);
  for (ValueId x = 0; x < std::ssize(own); ++x) {
    const bool is_port = std::ranges::count(written.inputs, x, &Port::value) > 0 ||
                         std::ranges::count(written.outputs, x, &Port::value) > 0;
    if (written.type(x).rank() <= max_rank || !(own[x] || is_port)) continue;
    advice.findings.push_back({.kind = "rank",
                               .effect = Effect::kRefused,
                               .nodes = names_at(written, x),
                               .reason = fmt::format("A tensor has more than {} axes.", max_rank),
                               .source = std::string(source),
                               .cure = is_port
                                           ? "Merge some axes of this input or output."
                                           : "Make the same moves in several steps, on fewer axes.",
                               .remedy = is_port ? Remedy::kEdit : Remedy::kExport});
  }
}

std::vector<const Node*> find_global_pools(const Graph& written) {
  std::vector<const Node*> pools;
  for (const Node& node : written.nodes) {
    if (node.op.is(Op::kReduceMean, Op::kReduceMax)) {
      const auto [root, view] = look_through_view(written, node.inputs[0]);
      const Shape& image = written.shape(root);
      if (image.size() >= 4 && view.is_identity() &&
          written.shape(node.inputs[0])[1] == element_count(image.from(2))) {
        pools.push_back(&node);
      }
    } else if (node.op.is(Op::kAveragePool, Op::kMaxPool)) {
      if (element_count(written.shape(node.outputs[0]).from(2)) == 1) pools.push_back(&node);
    }
  }
  return pools;
}

void add_dynamic_shapes(const Subject& subject, Advice& advice) {
  constexpr const char* kSource = "Edgewise's export, which writes fixed shapes only";
  bool image_varies = false;
  for (const TensorInfo& input : subject.dynamic_inputs) {
    advice.findings.push_back(
        {.kind = "dynamic-shape",
         .effect = Effect::kRefused,
         .nodes = {input.name},
         .reason = "An input has open dimensions, and the accelerator compiles for fixed ones.",
         .source = kSource,
         .cure = "Export once for each shape that you use, with --shape.",
         .remedy = Remedy::kExport});
    image_varies =
        image_varies || (input.shape.size() >= 4 &&
                         std::count(input.shape.begin() + 1, input.shape.end(), kDynamic) > 0);
  }
  for (const Node* pool : find_global_pools(subject.written)) {
    if (!image_varies || !pool->op.as<ops::Reduce>()) continue;
    advice.findings.push_back(
        {.kind = "non-fixed-pooling",
         .effect = Effect::kRefused,
         .nodes = pool->sources,
         .reason = "A pool's window is as large as its input, whose size the model leaves open.",
         .source = kSource,
         .cure = "Fix the input's size with --shape, which fixes the window.",
         .remedy = Remedy::kExport});
  }
}

}  // namespace edgewise::advice
