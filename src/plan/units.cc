#include "plan/units.h"

#include "base/interrupt.h"
#include "ops/chain.h"
#include "ops/convolution.h"
#include "ops/elements.h"
#include "plan/planner.h"

namespace edgewise {
namespace {

/// Layouts pass from node to node as offers, so their number needs a limit.
constexpr size_t kMaxOffers = 4;

/// A step for `node` with row-major operands, and only those layouts on offer.
Request row_major_request(const Graph& graph, const Node& node) {
  Step step{.op = node.op, .sources = node.sources, .hints = {.half_hazard = node.half_hazard}};
  std::vector<std::vector<Layout>> offers;
  for (const ValueId x : node.inputs) {
    const bool is_weights = graph.constant(x) != nullptr && !is_open(graph.shape(x));
    const Space space = is_weights ? Space::kWeights : Space::kArena;
    offers.push_back({step.inputs.emplace_back(row_major(graph.type(x), space)).layout});
  }
  for (const ValueId y : node.outputs) step.outputs.push_back(row_major(graph.type(y)));
  return {std::move(step), std::move(offers)};
}

/// The axes from the largest stride to the smallest, if each has one stride.
std::optional<Dims> axis_order(const Layout& layout, const Shape& shape) {
  const std::optional<Shape> strides = layout.strides(shape);
  if (!strides) return std::nullopt;
  Dims order = all_axes(shape.size());
  const auto key = [&](int64_t axis) {
    return shape[axis] == 1 ? HUGE_VAL : eventual_value((*strides)[axis]);
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return key(a) > key(b); });
  return order;
}

std::vector<Candidate> concat_candidates(const Request& request) {
  const Shape& shape = request.step.output().shape();
  std::vector<Layout> layouts = {Layout::identity(element_count(shape))};
  if (shape.size() > 2) add_new(layouts, {Layout::channels_last(shape)});
  for (size_t i = 0; i < request.offers.size(); ++i) {
    for (const Layout& offer : request.offers[i]) {
      const std::optional<Dims> order = axis_order(offer, request.step.inputs[i].shape());
      if (order && layouts.size() < kMaxOffers) add_new(layouts, {Layout::ordered(shape, *order)});
    }
  }
  std::vector<Candidate> candidates;
  for (const Layout& layout : layouts) {
    lay_out_concat(candidates.emplace_back(Candidate{request.step}).step, layout);
  }
  return candidates;
}

class UnitFinder {
 public:
  UnitFinder(const Graph& graph, const Backend& backend, const PlanOptions& options)
      : graph_(graph), backend_(backend), options_(options), units_{graph} {
    units_.producers.resize(graph.values.size());
    units_.readers.resize(graph.values.size());
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      sources_.push_back(itself(value));
    }
  }

  Units find() && {
    for (int64_t i = 0; i < std::ssize(graph_.inputs); ++i) {
      const ValueId value = graph_.inputs[i].value;
      const Step step{.outputs = {row_major(graph_.type(value), Space::kInput, i)}};
      add({Unit::Kind::kInput, value, {}, {{step}}});
    }
    for (const Node& node : graph_.nodes) node.op == Op::kView ? add_view(node) : add_node(node);
    for (int64_t i = 0; i < std::ssize(graph_.outputs); ++i) {
      const ValueId value = graph_.outputs[i].value;
      const Step step{.inputs = {row_major(graph_.type(value))},
                      .outputs = {row_major(graph_.type(value), Space::kOutput, i)}};
      add({Unit::Kind::kCollect, std::nullopt, {sources_[value]}, {{step}}});
    }
    return std::move(units_);
  }

 private:
  Source itself(ValueId value) const {
    return {value, Layout::identity(graph_.type(value).count())};
  }

  void add(Unit unit) {
    const size_t index = units_.list.size();
    for (size_t i = 0; i < unit.inputs.size(); ++i) {
      units_.readers[unit.inputs[i].root].emplace_back(index, i);
    }
    if (unit.value) {
      units_.producers[*unit.value] = index;
      sources_[*unit.value] = itself(*unit.value);
    }
    units_.list.push_back(std::move(unit));
  }

  void add_view(const Node& node) {
    const ValueId input = node.inputs[0], output = node.outputs[0];
    const Layout view = view_of(node.op);
    const std::optional<Layout> both = sources_[input].view.through(view);
    const Tensor* constant = graph_.constant(sources_[input].root);
    if (!both || (constant != nullptr && !stored_once(*constant).through(*both))) store(input);
    Source source = sources_[input];
    source.view = *source.view.through(view);
    add_new(source.nodes, node.sources);
    sources_[output] = std::move(source);
    if (options_.as_written && !view.is_identity() && !view.repeats()) store(output);
  }

  /// Turns a view into a tensor of its own.
  void store(ValueId value) { add_node({Op::kCopy, {value}, {value}}); }

  void add_node(const Node& node) {
    stop_if_interrupted();
    const auto is_empty = [&](ValueId value) { return graph_.type(value).count() == 0; };
    if (std::ranges::all_of(node.outputs, is_empty)) return;
    const bool is_concat = node.op == Op::kConcat;
    Unit unit{is_concat ? Unit::Kind::kCollect : Unit::Kind::kKernel, node.outputs[0]};
    Request request = row_major_request(graph_, node);
    request.zeros = skippable_zeros(graph_, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Source& source = unit.inputs.emplace_back(sources_[node.inputs[i]]);
      Operand& operand = request.step.inputs[i];
      if (units_.is_weights(source)) operand.space = Space::kWeights;
      const bool as_written = options_.as_written && node.op == Op::kCopy;
      if (!as_written) request.offers[i] = offers(source, operand.shape());
    }
    unit.candidates = is_concat ? concat_candidates(request) : backend_.candidates(request);
    if (options_.prefer_size) {
      std::erase_if(unit.candidates, [](const Candidate& c) { return c.transform != nullptr; });
    }
    require<UnsupportedError>(!unit.candidates.empty(), "no kernel computes {}", node.op.name());
    for (Candidate& each : unit.candidates) {
      each.step.key = key_of(at_typical_sizes(each.step), each.transform != nullptr);
    }
    add(std::move(unit));
    for (size_t i = 1; i < node.outputs.size(); ++i) {
      add({Unit::Kind::kResult, node.outputs[i], {}, {{{.outputs = {request.step.outputs[i]}}}}});
    }
  }

  std::vector<Layout> offers(const Source& source, const Shape& shape) const {
    std::vector<Layout> layouts = {Layout::identity(element_count(shape))};
    const std::optional<size_t> producer = units_.producers[source.root];
    if (!producer) return layouts;
    if (shape.size() == 4) add_new(layouts, {Layout::channels_last(shape)});
    for (const Layout& stored : stored_layouts(units_.list[*producer])) {
      const std::optional<Layout> seen = stored.through(source.view);
      if (seen && !seen->repeats() && layouts.size() < kMaxOffers) {
        add_new(layouts, {seen->compacted()});
      }
    }
    return layouts;
  }

  const Graph& graph_;
  const Backend& backend_;
  const PlanOptions& options_;
  Units units_;
  std::vector<Source> sources_;  ///< For each value.
};

/// Shares of zeros. Trained networks tend to have more than these.
constexpr double kAfterRelu = 0.5;
/// What a residual adds is rarely negative, and the largest of a window is rarely zero.
constexpr double kAfterResidual = 0.3;
constexpr double kLeftByPool = 0.5;
/// How many nodes the guess looks back through.
constexpr int kFarthest = 4;

/// What a Clip leaves, or a fused activation.
double zeros_after(const Op& op, size_t inputs) {
  const Activation activation = op == Op::kClip ? op.get<Activation>() : op.activation();
  if (activation.kind != Op::kClip || activation.alpha != 0) return 0;
  return op == Op::kAdd || inputs > weighted::kResidual ? kAfterResidual : kAfterRelu;
}

double zeros_in(const Graph& graph, ValueId value, int nodes_left) {
  const Node* node = graph.producer(value);
  if (node == nullptr || nodes_left == 0) return 0;
  const auto in_input = [&] { return zeros_in(graph, node->inputs[0], nodes_left - 1); };
  if (node->op.is(Op::kView, Op::kConcat)) return in_input();
  if (node->op == Op::kMaxPool) return kLeftByPool * in_input();
  const auto* chain = node->op.as<ops::Chain>();
  if (chain == nullptr) return zeros_after(node->op, node->inputs.size());
  return chain->second == Op::kMaxPool ? kLeftByPool * zeros_after(chain->first, 1)
                                       : zeros_after(chain->second, 1);
}

}  // namespace

std::optional<double> least_time(const Graph& graph, const Node& node, const Backend& backend) {
  std::optional<double> least;
  for (const Candidate& candidate : backend.candidates(row_major_request(graph, node))) {
    least = std::min(candidate.step.nanoseconds, least.value_or(HUGE_VAL));
  }
  return least;
}

Units find_units(const Graph& graph, const Backend& backend, const PlanOptions& options) {
  return UnitFinder(graph, backend, options).find();
}

void lay_out_concat(Step& step, const Layout& layout) {
  const size_t axis = step.op.get<ops::Concat>().axis;
  const Shape strides = layout.strides(step.output().shape()).value();
  step.outputs[0].layout = layout;
  Size offset = layout.offset();
  for (Operand& part : step.inputs) {
    part.layout = Layout::strided(part.shape(), strides, offset);
    offset += part.shape()[axis] * strides[axis];
  }
}

Layout stored_once(const Tensor& constant) {
  Modes modes = constant.layout().modes();
  Size stride = 1;
  for (size_t i = modes.size(); i-- > 0;) {
    if (modes[i].stride == 0) continue;
    modes[i].stride = stride;
    stride *= modes[i].extent;
  }
  return Layout(modes);
}

std::vector<Layout> stored_layouts(const Unit& unit) {
  std::vector<Layout> layouts;
  for (const Candidate& candidate : unit.candidates) {
    add_new(layouts, {candidate.step.output().layout});
  }
  return layouts;
}

double skippable_zeros(const Graph& graph, const Node& node) {
  if (!node.op.is(Op::kLinear, Op::kConv)) return 0;
  const Tensor* weights = graph.constant(node.inputs[weighted::kWeights]);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->count() == 0) return 0;
  const double zeros = zeros_in(graph, node.inputs[weighted::kInput], kFarthest);
  return zeros > 0 && is_finite(*weights) ? zeros : 0;
}

}  // namespace edgewise
