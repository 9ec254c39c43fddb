#include "plan/units.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/interrupt.h"

namespace edgewise {
namespace {

/// Layouts pass from node to node as offers, so their number needs a limit.
constexpr size_t kMaxOffers = 4;

Operand row_major(const TensorType& type) { return {type, Layout::identity(type.count())}; }

std::string describe_task(const Step& step) {
  std::string text = fmt::format("{}{}", step.op.name(), to_string(step.attributes()));
  for (const Operand& input : step.inputs) text += to_string(input.type);
  return text;
}

/// The axes from the largest stride to the smallest, if each has one stride.
std::optional<Dims> axis_order(const Layout& layout, const Shape& shape) {
  const std::optional<Dims> strides = layout.strides(shape);
  if (!strides) return std::nullopt;
  Dims order = all_axes(shape.size());
  const auto key = [&](int64_t axis) { return shape[axis] == 1 ? INT64_MAX : (*strides)[axis]; };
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
  UnitFinder(const Graph& graph, const Backend& backend, const UnitOptions& options)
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
      add({Unit::Kind::kInput, value, {}, {{{.outputs = {external(value, Space::kInput, i)}}}}});
    }
    for (const Node& node : graph_.nodes) node.op == Op::kView ? add_view(node) : add_node(node);
    for (int64_t i = 0; i < std::ssize(graph_.outputs); ++i) {
      const ValueId value = graph_.outputs[i].value;
      const Step step{.inputs = {row_major(graph_.type(value))},
                      .outputs = {external(value, Space::kOutput, i)}};
      add({Unit::Kind::kCollect, std::nullopt, {sources_[value]}, {{step}}});
    }
    return std::move(units_);
  }

 private:
  Source itself(ValueId value) const {
    return {value, Layout::identity(graph_.type(value).count())};
  }

  Operand external(ValueId value, Space space, int64_t index) const {
    Operand operand = row_major(graph_.type(value));
    operand.space = space;
    operand.location = index;
    return operand;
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
    if (!sources_[input].view.through(view)) store(input);
    Source source = sources_[input];
    source.view = *source.view.through(view);
    add_new(source.nodes, node.sources);
    sources_[output] = std::move(source);
    if (options_.copy_views && !view.is_identity() && !view.repeats()) store(output);
  }

  /// Turns a view into a tensor of its own.
  void store(ValueId value) { add_node({Op::kCopy, {value}, {value}}); }

  void add_node(const Node& node) {
    stop_if_interrupted();
    const auto is_empty = [&](ValueId value) { return graph_.type(value).count() == 0; };
    if (std::ranges::all_of(node.outputs, is_empty)) return;
    const bool is_concat = node.op == Op::kConcat;
    Unit unit{is_concat ? Unit::Kind::kCollect : Unit::Kind::kKernel, node.outputs[0]};
    Request request = request_for(graph_, node);
    request.zeros = skippable_zeros(graph_, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Source& source = unit.inputs.emplace_back(sources_[node.inputs[i]]);
      Operand& operand = request.step.inputs[i];
      if (graph_.constant(source.root) != nullptr) operand.space = Space::kWeights;
      const bool as_written = options_.copy_views && node.op == Op::kCopy;
      request.offers.push_back(as_written ? std::vector{operand.layout}
                                          : offers(source, operand.shape()));
    }
    unit.candidates = is_concat ? concat_candidates(request) : backend_.candidates(request);
    if (!options_.transforms) {
      std::erase_if(unit.candidates, [](const Candidate& c) { return c.transform != nullptr; });
    }
    require<UnsupportedError>(!unit.candidates.empty(), "no kernel computes {}", node.op.name());
    const std::string task = describe_task(request.step);
    for (Candidate& each : unit.candidates) {
      each.step.key = checksum(task + each.step.kernel + (each.transform ? " transformed" : ""));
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
  UnitOptions options_;
  Units units_;
  std::vector<Source> sources_;  ///< For each value.
};

}  // namespace

Request request_for(const Graph& graph, const Node& node) {
  Request request{
      {.op = node.op, .sources = node.sources, .hints = {.half_hazard = node.half_hazard}}};
  for (const ValueId input : node.inputs) {
    Operand& operand = request.step.inputs.emplace_back(row_major(graph.type(input)));
    if (graph.constant(input) != nullptr) operand.space = Space::kWeights;
  }
  for (const ValueId output : node.outputs) {
    request.step.outputs.push_back(row_major(graph.type(output)));
  }
  return request;
}

Request lone_request(const Graph& graph, const Node& node) {
  Request request = request_for(graph, node);
  for (const Operand& input : request.step.inputs) request.offers.push_back({input.layout});
  return request;
}

Units find_units(const Graph& graph, const Backend& backend, const UnitOptions& options) {
  return UnitFinder(graph, backend, options).find();
}

void lay_out_concat(Step& step, const Layout& layout) {
  const size_t axis = step.op.get<ops::Concat>().axis;
  const Dims strides = layout.strides(step.output().shape()).value();
  step.outputs[0].layout = layout;
  int64_t offset = layout.offset();
  for (Operand& part : step.inputs) {
    part.layout = Layout::strided(part.shape(), strides, offset);
    offset += part.shape()[axis] * strides[axis];
  }
}

std::vector<Layout> stored_layouts(const Unit& unit) {
  std::vector<Layout> layouts;
  for (const Candidate& candidate : unit.candidates) {
    add_new(layouts, {candidate.step.output().layout});
  }
  return layouts;
}

}  // namespace edgewise
