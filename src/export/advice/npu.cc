// The checks that the NPUs share.
#include "export/advice/advice.h"
#include "passes/half_hazards.h"

namespace edgewise::advice {
namespace {

void add_open_shapes(const Subject& subject, Advice& advice) {
  bool image_varies = false;
  for (const TensorInfo& input : subject.open_inputs) {
    Check{"dynamic-shape", kFixedShapes, Remedy::kExport, Effect::kRefused}.report(
        advice, {input.name},
        "An input has open dimensions, and the accelerator compiles for fixed ones.",
        "Export once for each shape that you use, with --shape.");
    const auto& shape = input.shape;
    if (shape.size() >= 4 && std::count(shape.begin() + 1, shape.end(), kDynamic) > 0)
      image_varies = true;
  }
  for (const Node& node : subject.written.nodes) {
    if (!image_varies || window_of(subject.written, node) || !is_global_pool(subject.written, node))
      continue;
    Check{"non-fixed-pooling", kFixedShapes, Remedy::kExport, Effect::kRefused}.report(
        advice, node.sources,
        "A pool's window is as large as its input, whose size the model leaves open.",
        "Fix the input's size with --shape, which fixes the window.");
  }
}

std::string edit_for(HalfHazard hazard) {
  switch (hazard) {
    case HalfHazard::kLargeMask:
      return "Hide keys with -10000.";
    case HalfHazard::kTooCoarse:
      return "Compute it outside the model, or from smaller numbers.";
    case HalfHazard::kTooSmall:
      return "Raise the epsilon to 1e-4, or scale the values up before and down after.";
    default:
      return "Clip the input, subtract or divide by its maximum first, or take a mean for a sum.";
  }
}

bool is_pointwise_conv(const Graph& graph, const Node& node) {
  return node.op == Op::kConv && graph.shape(node.inputs[weighted::kWeights])[0] == 1 &&
         std::ranges::all_of(*window_of(graph, node), &Slide::is_point);
}

/// Whether each pixel's channels are adjacent in `layout`, which is not so in an image itself.
bool has_channels_last(const Shape& image, const std::optional<Layout>& layout) {
  const Layout to_rows = Layout::transpose(image, channels_last_order(image.size()));
  const std::optional<Layout> rows = layout ? layout->through(to_rows) : std::nullopt;
  const auto split = rows ? rows->rows(image[1]) : std::nullopt;
  return split && split->within.is_identity() && !to_rows.is_identity();
}

/// Views, and the elementwise nodes among them, such as those that quantize.
bool is_on_the_way(const Node* node) {
  return node != nullptr && (node->op == Op::kView || node->op.has(kElementwise));
}

}  // namespace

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

bool is_global_pool(const Graph& written, const Node& node) {
  if (node.op.is(Op::kAveragePool, Op::kMaxPool)) {
    return element_count(written.shape(node.outputs[0]).from(2)) == 1;
  }
  if (!node.op.is(Op::kReduceMean, Op::kReduceMax)) return false;
  const auto [root, view] = look_through_view(written, node.inputs[0]);
  const Shape& image = written.shape(root);
  return image.size() >= 4 && view.is_identity() &&
         written.shape(node.inputs[0])[1] == element_count(image.from(2));
}

bool add_refusals(const Subject& subject, const Graph& legal, const Accelerator& target,
                  const std::string& source, Advice& advice) {
  add_open_shapes(subject, advice);
  const Graph& written = subject.written;
  const std::vector<bool> own = own_tensors(written);
  for (ValueId x = 0; x < std::ssize(own); ++x) {
    const bool is_port = std::ranges::count(written.inputs, x, &Port::value) > 0 ||
                         std::ranges::count(written.outputs, x, &Port::value) > 0;
    if (written.type(x).rank() <= target.max_rank || !(own[x] || is_port)) continue;
    Check{"rank", source, is_port ? Remedy::kEdit : Remedy::kExport, Effect::kRefused}.report(
        advice, names_at(written, x),
        fmt::format("A tensor has more than {} axes.", target.max_rank),
        is_port ? "Merge some axes of this input or output."
                : "Make the same moves in several steps, on fewer axes.");
  }
  const size_t before = advice.findings.size();
  for (const Node& node : legal.nodes) {
    const Refusal reason = target.refusal(legal, node);
    if (!reason) continue;
    const bool is_custom = node.op == Op::kCustom;
    const Check check{is_custom ? "custom-operator" : "unsupported-operator", source, Remedy::kEdit,
                      Effect::kRefused};
    check.report(advice, names_at(legal, node.outputs[0]),
                 is_custom ? "A custom operator runs only on the CPU."
                           : fmt::format("{} cannot run there: {}.", node.op.name(), *reason),
                 "Express it in other operators, or compute it outside the model.");
  }
  return advice.findings.size() > before;
}

void add_overflows(const Graph& legal, bool export_cures, Advice& advice) {
  const char* preface =
      export_cures
          ? "Export keeps it in float32, off the accelerator. To bring it back, edit the model. "
          : "";
  const Check check{"fp16-overflow", "IEEE 754 binary16, which has 11 bits from 6.1e-5 to 65504",
                    export_cures ? Remedy::kExport : Remedy::kEdit, Effect::kWrongResults};
  const std::vector<HalfHazard> hazards = find_half_hazards(legal);
  for (size_t id = 0; id < hazards.size(); ++id) {
    const Node& node = legal.nodes[id];
    if (hazards[id] == HalfHazard::kNone || node.op == Op::kView) continue;
    check.report(advice, names_at(legal, node.outputs[0]),
                 fmt::format("The node needs float32, as {}.", describe(hazards[id])),
                 preface + edit_for(hazards[id]));
  }
}

void add_wrapped_convs(
    const Graph& written, Advice& advice,
    const std::function<double(const Node&, std::span<const std::string>)>& seconds) {
  const std::vector<int> readers = written.count_readers();
  std::vector<const Node*> only_reader(readers.size());
  for (const Node& node : written.nodes) {
    for (const ValueId x : node.inputs) only_reader[x] = readers[x] == 1 ? &node : nullptr;
  }
  for (const Node& conv : written.nodes) {
    if (!is_pointwise_conv(written, conv)) continue;
    const ValueId x = conv.inputs[0], y = conv.outputs[0];
    std::vector<std::string> names = conv.sources;
    // Where the elements of the convolution's input and output lie at either end.
    std::optional<Layout> before = Layout::identity(written.type(x).count());
    std::optional<Layout> after = Layout::identity(written.type(y).count());
    for (const Node* node = written.producer(x); before && is_on_the_way(node);
         node = written.producer(node->inputs[0])) {
      if (node->op != Op::kView) continue;
      before = view_of(node->op).through(*before);
      names.insert(names.end(), node->sources.begin(), node->sources.end());
    }
    for (const Node* node = only_reader[y]; after && is_on_the_way(node);
         node = only_reader[node->outputs[0]]) {
      if (node->op != Op::kView) continue;
      const Layout& view = view_of(node->op);
      if (!view.is_permutation() || view.count() != after->count()) break;
      after = view.inverse().through(*after);
      names.insert(names.end(), node->sources.begin(), node->sources.end());
    }
    if (!has_channels_last(written.shape(x), before) || !has_channels_last(written.shape(y), after))
      continue;
    const double ms = 1e3 * seconds(conv, names);
    if (ms == 0) continue;
    Check{"linear-as-conv", kCostModel, Remedy::kExport}.report(
        advice, names,
        "A linear layer is written as a 1x1 convolution between two transposes. Alone, it gains "
        "nothing that pays for them.",
        "Keep it a linear layer, which needs neither transpose.", ms);
  }
}

}  // namespace edgewise::advice
