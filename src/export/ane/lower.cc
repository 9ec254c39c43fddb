#include "export/ane/lower.h"

#include "export/ane/costs.h"
#include "export/ane/form.h"
#include "ops/convolution.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/half_hazards.h"
#include "plan/pbqp.h"

namespace edgewise::ane {
namespace {

/// Forms follow their neighbours' frames, which could otherwise multiply without end.
constexpr size_t kMostFrames = 16;

/// A value as a view of one that is stored.
struct Source {
  ValueId root;
  Layout view;
  Shape shape;
};

/// A node that stores a tensor: any but a View, unless another View needs its result.
struct Unit {
  const Node* node;
  /// Whether it computes in float32.
  bool wide;
  std::vector<Source> inputs;
  Forms forms;
};

/// `view` and its shape, with one element along each axis on which it only repeats.
std::pair<Shape, Layout> narrowed(Shape shape, const Layout& view) {
  if (!view.repeats()) return {shape, view};
  const Shape whole = shape;
  Layout kept = view;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto outer = kept.rows(element_count(whole.from(axis)));
    const auto inner =
        outer ? outer->within.rows(element_count(whole.from(axis + 1))) : std::nullopt;
    if (!inner || inner->starts != Layout({Mode{whole[axis], 0}})) continue;
    Modes modes = outer->starts.modes();
    modes.append(inner->within.modes());
    kept = Layout(modes, view.offset());
    shape[axis] = 1;
  }
  return {shape, kept};
}

/// Writes the moves that give `need` of `source`, whose root is `x` in the layout `held`. They are
/// one view if the layouts compose.
Var read(Mil& mil, Var x, const Layout& held, const Source& source, const Need& need) {
  Layout view = held;
  const auto look_through = [&](const Layout& next, const Shape& shape_before) {
    const std::optional<Layout> composed = view.through(next);
    if (!composed) x = mil.view(x, Frame::of(shape_before).shape, view);
    view = composed.value_or(next);
  };
  look_through(source.view, mil.shape(x));
  look_through(need.frame.layout.inverse(), source.shape);
  Shape shape = need.frame.shape;
  if (need.broadcasts) std::tie(shape, view) = narrowed(shape, view);
  return mil.view(x, shape, view);
}

/// Core ML's inputs and outputs are floats or int32.
DType port_type(DType dtype) {
  if (!is_float(dtype)) return DType::kInt32;
  return dtype == DType::kFloat16 ? dtype : DType::kFloat32;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const Options& options)
      : graph_(graph),
        options_(options),
        shapes_(graph.values.size()),
        frames_(graph.values.size()) {
    find_units();
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports) hint(source_of(port.value), port_need(port).frame);
    }
    // Frames spread with the data, against it, and with it again.
    for (Unit& unit : units_) propose(unit);
    for (size_t i = units_.size(); i-- > 0;) propose(units_[i]);
    for (Unit& unit : units_) propose(unit);
  }

  /// The index of a form for each unit.
  std::vector<size_t> choose() {
    Pbqp problem;
    std::vector<Pbqp::Costs> costs;
    costs.reserve(units_.size());
    for (const Unit& unit : units_) costs.push_back(own_prices(unit));
    for (const Port& port : graph_.outputs) {
      const Source source = source_of(port.value);
      if (!unit_of_.contains(source.root)) continue;
      const size_t maker = unit_of_.at(source.root);
      for (size_t i = 0; i < costs[maker].size(); ++i) {
        costs[maker][i] += price_to_read(units_[maker].forms[i].output, source, port_need(port));
      }
    }
    for (Pbqp::Costs& each : costs) problem.add_variable(std::move(each));
    for (size_t reader = 0; reader < units_.size(); ++reader) {
      for (size_t i = 0; i < units_[reader].inputs.size(); ++i) {
        const auto maker = unit_of_.find(units_[reader].inputs[i].root);
        if (maker == unit_of_.end()) continue;
        problem.connect(maker->second, reader,
                        edge_prices(units_[maker->second], units_[reader], i));
      }
    }
    return problem.solve().choices;
  }

  coreml::Program write(const std::vector<size_t>& choices) const {
    Mil mil;
    coreml::Program& program = mil.program();
    std::map<ValueId, std::pair<Var, Layout>> held;
    std::map<ValueId, Var> saturated;
    const auto hold = [&](ValueId value, Var x, const Layout& layout) {
      held[value] = {x, layout};
      if (masks_.contains(value)) saturated[value] = mil.saturate(x);
    };
    for (const Port& port : graph_.inputs) {
      mil.set_source(port.name);
      const Frame frame = port_need(port).frame;
      const Var x = program.add_variable({port_type(graph_.type(port.value).dtype), frame.shape});
      program.inputs.push_back({port.name, x});
      hold(port.value, x, frame.layout);
    }
    const auto fetch = [&](const Source& source, const Need& need, bool takes_bytes) {
      if (graph_.constant(source.root) != nullptr) return read_constant(mil, source, need);
      auto [x, layout] = held.at(source.root);
      const bool stays = takes_bytes && size_of(mil.dtype(x)) == 1;
      if (!stays) x = mil.cast(x, held_type(graph_.type(source.root).dtype));
      return read(mil, x, layout, source, need);
    };
    const auto fetch_mask = [&](const Source& source, const Need& need) {
      if (graph_.constant(source.root) != nullptr) {
        return mil.saturate(read_constant(mil, source, need));
      }
      const Var mask = mil.cast(saturated.at(source.root), DType::kFloat16);
      return read(mil, mask, held.at(source.root).second, source, need);
    };
    for (size_t i = 0; i < units_.size(); ++i) {
      const Node& node = *units_[i].node;
      const Form& form = units_[i].forms[choices[i]];
      mil.set_source(std::string(node.name()));
      mil.set_wide(units_[i].wide);
      std::vector<Var> inputs(form.inputs.size());
      for (size_t k = 0; k < inputs.size(); ++k) {
        const Source& source = units_[i].inputs[k];
        inputs[k] = node.op == Op::kAttention && k == attention::kMask
                        ? fetch_mask(source, form.inputs[k])
                        : fetch(source, form.inputs[k], node.op == Op::kDequantize);
      }
      hold(node.outputs[0], form.write(mil, inputs), form.output.layout);
    }
    for (const Port& port : graph_.outputs) {
      mil.set_source(port.name);
      const Source source = source_of(port.value);
      // What is still in float32 is not rounded on its way out.
      const auto stored = held.find(source.root);
      mil.set_wide(stored == held.end() || mil.dtype(stored->second.first) == DType::kFloat32);
      const Var y = fetch(source, port_need(port), false);
      program.outputs.push_back(
          {port.name, mil.output(y, port_type(graph_.type(port.value).dtype))});
    }
    program.drop_dead_code();
    return std::move(program);
  }

 private:
  void find_units() {
    std::set<ValueId> viewed;
    for (const Node& node : graph_.nodes) {
      if (node.op == Op::kView) viewed.insert(node.inputs[0]);
    }
    const std::vector<HalfHazard> hazards = find_half_hazards(graph_);
    for (size_t id = 0; id < hazards.size(); ++id) {
      const Node& node = graph_.nodes[id];
      const ValueId y = node.outputs[0];
      if (node.op == Op::kView && !viewed.contains(y)) continue;
      // The forms of attention need only a saturated mask.
      const HalfHazard harmless =
          node.op == Op::kAttention ? HalfHazard::kLargeMask : HalfHazard::kNone;
      Unit unit{&node, hazards[id] > harmless, {}};
      for (const ValueId x : node.inputs)
        unit.inputs.push_back(source_of(node.op == Op::kView ? y : x));
      if (node.op == Op::kAttention && unit.inputs.size() > attention::kMask) {
        masks_.insert(unit.inputs[attention::kMask].root);
      }
      unit_of_[y] = units_.size();
      units_.push_back(std::move(unit));
    }
  }

  Source itself(ValueId x) const { return {x, Frame::of(graph_.shape(x)).layout, graph_.shape(x)}; }

  Source source_of(ValueId x) const {
    if (unit_of_.contains(x)) return itself(x);
    const auto [root, view] = look_through_view(graph_, x);
    return {root, view, graph_.shape(x)};
  }

  Need port_need(const Port& port) const { return {Frame::of(graph_.shape(port.value))}; }

  bool is_whole(const Source& source) const {
    return source.view.is_permutation() && source.view.count() == graph_.type(source.root).count();
  }

  /// Notes that some form makes or reads `source` in `frame`.
  void hint(const Source& source, const Frame& frame) {
    if (graph_.constant(source.root) != nullptr) return;
    if (shapes_[source.root].size() < 2 * kMostFrames) add_once(shapes_[source.root], frame.shape);
    if (!is_whole(source) || frames_[source.root].size() == kMostFrames) return;
    if (const std::optional<Layout> layout = frame.layout.through(source.view.inverse())) {
      add_once(frames_[source.root], {frame.shape, *layout});
    }
  }

  void propose(Unit& unit) {
    const Source result = itself(unit.node->outputs[0]);
    Site site{graph_, *unit.node, options_, {}, {}};
    const auto listen_to = [&](const Source& source) {
      for (const Shape& shape : shapes_[source.root]) add_once(site.shapes, shape);
      if (source.shape != result.shape || !is_whole(source)) return;
      for (const Frame& frame : frames_[source.root]) {
        const std::optional<Layout> layout = frame.layout.through(source.view);
        if (layout && site.frames.size() < kMostFrames)
          add_once(site.frames, {frame.shape, *layout});
      }
    };
    std::ranges::for_each(unit.inputs, listen_to);
    listen_to(result);

    for (const auto family :
         {elementwise_forms, row_forms, window_forms, movement_forms, attention_forms}) {
      unit.forms = family(site);
      if (!unit.forms.empty()) break;
    }
    require(!unit.forms.empty(), "internal error: {} has no form in Core ML", unit.node->op.name());
    for (const Form& form : unit.forms) {
      hint(result, form.output);
      for (size_t i = 0; i < form.inputs.size(); ++i) hint(unit.inputs[i], form.inputs[i].frame);
    }
  }

  Var read_constant(Mil& mil, const Source& source, const Need& need) const {
    // Its own layout says where it repeats.
    const Tensor viewed = graph_.constant(source.root)->view(source.shape, source.view);
    const Tensor held = viewed.view(need.frame.shape, need.frame.layout.inverse());
    if (!need.broadcasts) return mil.constant(held);
    const Shape shape = narrowed(held.shape(), held.layout()).first;
    return mil.constant(held.view(shape, Layout::strided(shape, row_major_strides(held.shape()))));
  }

  // A price is found by writing the operations into a scratch program.

  /// Of each form's own operations, and of reading the model's inputs.
  Pbqp::Costs own_prices(const Unit& unit) {
    Pbqp::Costs prices;
    for (const Form& form : unit.forms) {
      Mil mil;
      double total = 0;
      std::vector<Var> inputs;
      for (size_t i = 0; i < form.inputs.size(); ++i) {
        const Source& source = unit.inputs[i];
        const Need& need = form.inputs[i];
        if (graph_.constant(source.root) != nullptr) {
          inputs.push_back(read_constant(mil, source, need));
          continue;
        }
        if (!unit_of_.contains(source.root)) {
          total += price_to_read(Frame::of(graph_.shape(source.root)), source, need);
        }
        const std::optional<Layout> view = source.view.through(need.frame.layout.inverse());
        inputs.push_back(mil.program().add_variable({held_type(graph_.type(source.root).dtype),
                                                     need.broadcasts && view
                                                         ? narrowed(need.frame.shape, *view).first
                                                         : need.frame.shape}));
      }
      in_context(fmt::format("node '{}'", unit.node->sources.empty() ? "" : unit.node->sources[0]),
                 [&] { form.write(mil, inputs); });
      prices.push_back(total + price(mil.program(), options_.prefer));
    }
    return prices;
  }

  double price_to_read(const Frame& held, const Source& source, const Need& need) {
    Ints key = {source.view.offset(), need.broadcasts ? 1 : 0};
    for (const Ints& part : {to_ints(held.shape), flatten_modes(held.layout), to_ints(source.shape),
                             flatten_modes(source.view), to_ints(need.frame.shape),
                             flatten_modes(need.frame.layout)}) {
      key.push_back(std::ssize(part));
      key.insert(key.end(), part.begin(), part.end());
    }
    const auto [entry, is_new] = read_prices_.try_emplace(std::move(key));
    if (is_new) {
      Mil mil;
      read(mil, mil.program().add_variable({DType::kFloat16, held.shape}), held.layout, source,
           need);
      entry->second = price(mil.program(), options_.prefer);
    }
    return entry->second;
  }

  Pbqp::Matrix edge_prices(const Unit& maker, const Unit& reader, size_t input) {
    Pbqp::Matrix prices;
    for (const Form& from : maker.forms) {
      Pbqp::Costs& row = prices.emplace_back();
      for (const Form& to : reader.forms) {
        row.push_back(price_to_read(from.output, reader.inputs[input], to.inputs[input]));
      }
    }
    return prices;
  }

  const Graph& graph_;
  const Options& options_;
  std::vector<Unit> units_;
  std::map<ValueId, size_t> unit_of_;
  std::set<ValueId> masks_;
  // For each stored value, what its maker and its readers have proposed.
  std::vector<std::vector<Shape>> shapes_;
  std::vector<std::vector<Frame>> frames_;
  /// The blocks of a model repeat, and so do these.
  std::map<Ints, double> read_prices_;
};

}  // namespace

coreml::Program lower(const Graph& graph, const Options& options) {
  Lowering lowering(graph, options);
  return lowering.write(lowering.choose());
}

}  // namespace edgewise::ane
