// A form is one way to write a node for an NPU: the frames in which it reads its operands, and the
// frame in which it leaves its result. One PBQP problem picks the forms of all nodes, so that they
// and the moves between their frames cost least.
#pragma once

#include "export/onnx/frame.h"
#include "export/target.h"
#include "plan/pbqp.h"

namespace edgewise {

using onnx::Frame;
using onnx::Need;

/// The moves that lay out the value which `from` holds as a row-major tensor of shape `to`.
struct Relayout {
  Frame from;
  Shape to;
  bool to_image = false;
  int64_t element_bytes = 0;
};

/// The axes of `shape`, in `order`.
inline Frame in_order(const Shape& shape, const Dims& order, bool is_image = false) {
  return {permuted(shape, order), Layout::ordered(shape, order), is_image};
}

template <typename T>
void add_once(std::vector<T>& list, const T& item, size_t most = SIZE_MAX) {
  if (list.size() < most && std::ranges::find(list, item) == list.end()) list.push_back(item);
}

/// A target derives from it, and supplies forms and costs. Its Form starts with the members
/// `std::vector<Need> inputs`, for the first operands or all, and `Frame output`.
template <typename Form>
class FormChooser {
 public:
  virtual ~FormChooser() = default;

 protected:
  /// Forms follow their neighbours' frames, which could otherwise multiply without end.
  static constexpr size_t kMostFrames = 16;

  /// A node that stores its result, or else an input or an output of the graph.
  struct Unit {
    const Form& form() const { return forms[choice]; }

    const Node* node = nullptr;
    std::vector<ValueId> inputs;
    std::vector<Form> forms;
    size_t choice = 0;
    /// What it and its readers have proposed for its result. The shapes include those of views.
    std::vector<Frame> frames;
    std::vector<Shape> shapes;
  };

  /// A value, as views of the result of a unit.
  struct Source {
    size_t unit = 0;
    ValueId root = 0;
    std::vector<const Node*> views;
    /// All of them as one, if they compose.
    std::optional<Layout> merged;
    int64_t element_bytes = 0;
  };

  explicit FormChooser(const Graph& graph) : graph_(graph) {}

  /// Fills in `units_`: the graph's inputs, its nodes and its outputs, in that order.
  void choose() {
    for (const Port& port : graph_.inputs) {
      add_unit({.forms = {{{}, plain(port.value)}}}, port.value);
      hint(port.value, plain(port.value));
    }
    for (const Node& node : graph_.nodes) add_node(node);
    for (const Port& port : graph_.outputs) {
      units_.push_back({nullptr, {port.value}, {{{Need{plain(port.value)}}}}});
      hint(port.value, plain(port.value));
    }
    // Frames spread with the data, against it, and with it again.
    for (Unit& unit : units_) spread(unit);
    for (size_t i = units_.size(); i-- > 0;) spread(units_[i]);
    for (Unit& unit : units_) spread(unit);
    solve();
  }

  /// Null for a constant.
  const Source* source_of(ValueId x) const {
    return sources_.contains(x) ? &sources_.at(x) : nullptr;
  }

  /// The frames that have been proposed for `x`. Their tensors may hold more or less than it.
  std::vector<Frame> frames_of(ValueId x) const {
    std::vector<Frame> frames;
    const Source* source = source_of(x);
    if (source == nullptr || !source->merged) return frames;
    for (const Frame& frame : units_[source->unit].frames) {
      const std::optional<Layout> layout = frame.layout.through(*source->merged);
      if (layout) frames.push_back({frame.shape, *layout, frame.is_image});
    }
    return frames;
  }

  /// What gives `need` of `x`, if its root is in `frame`. It is one step if the layouts compose.
  std::vector<Relayout> relayouts(Frame frame, ValueId x, const Need& need) const {
    const Source& source = *source_of(x);
    std::vector<Relayout> steps;
    const auto look_through = [&](ValueId viewed, const Layout& view) {
      const std::optional<Layout> layout = frame.layout.through(view);
      if (!layout) steps.push_back({frame, plain(viewed).shape, false, source.element_bytes});
      frame = layout ? Frame{frame.shape, *layout, frame.is_image} : Frame{steps.back().to, view};
    };
    for (const Node* view : source.views) look_through(view->inputs[0], view_of(view->op));
    const Frame read = need.view_of(frame.layout);
    look_through(x, read.layout);
    steps.push_back({frame, read.shape, read.is_image, source.element_bytes});
    return steps;
  }
  /// The same from the form that was chosen.
  std::vector<Relayout> relayouts(ValueId x, const Need& need) const {
    return relayouts(units_[source_of(x)->unit].form().output, x, need);
  }

  const Graph& graph_;
  std::vector<Unit> units_;

 private:
  /// Whether the result of `node` stays in the frame of its operand, as that of a View does.
  virtual bool is_alias(const Node& node) const { return node.op == Op::kView; }
  /// The row-major frame of `x`, within the target's limit on axes.
  virtual Frame plain(ValueId x) const = 0;
  /// Gives a node at least one form. It is called again as frames_of() its operands grow.
  virtual void propose(const Node& node, std::vector<Form>& forms) const = 0;
  /// With the constants that it reads.
  virtual double cost(const Node& node, const Form& form) const = 0;
  virtual double cost(const Relayout& step) const = 0;

  int64_t bytes_of_one(ValueId x) const {
    return Accelerator::stored_bytes({graph_.type(x).dtype, {}});
  }

  void add_unit(Unit unit, ValueId y) {
    sources_[y] = {units_.size(), y, {}, Layout::identity(graph_.type(y).count()), bytes_of_one(y)};
    units_.push_back(std::move(unit));
  }

  void add_node(const Node& node) {
    const ValueId y = node.outputs[0];
    const Source* operand = source_of(node.inputs[0]);
    if (operand == nullptr || !is_alias(node)) return add_unit({&node, node.inputs}, y);
    Source& source = sources_[y] = *operand;
    // Integers behind a Dequantize move as they are.
    if (node.op == Op::kQuantize) source.element_bytes = bytes_of_one(y);
    if (node.op != Op::kView) return;
    source.views.push_back(&node);
    if (source.merged) source.merged = source.merged->through(view_of(node.op));
  }

  /// Notes that some form makes or reads `x` in `frame`.
  void hint(ValueId x, const Frame& frame) {
    const Source* source = source_of(x);
    if (source == nullptr) return;
    Unit& maker = units_[source->unit];
    add_once(maker.shapes, frame.shape, 2 * kMostFrames);
    if (!source->merged || !Frame{graph_.shape(source->root), *source->merged}.is_whole()) return;
    if (const std::optional<Layout> layout = frame.layout.through(source->merged->inverse())) {
      add_once(maker.frames, {frame.shape, *layout, frame.is_image}, kMostFrames);
    }
  }

  void spread(Unit& unit) {
    if (unit.node == nullptr) return;
    propose(*unit.node, unit.forms);
    for (const Form& form : unit.forms) {
      hint(unit.node->outputs[0], form.output);
      for (size_t i = 0; i < form.inputs.size(); ++i) hint(unit.inputs[i], form.inputs[i].frame);
    }
  }

  /// The blocks of a model repeat, and so do their moves.
  double cost_to_read(const Frame& held, ValueId x, const Need& need) {
    double total = 0;
    for (const Relayout& step : relayouts(held, x, need)) {
      const auto& [from, to, to_image, bytes] = step;
      const auto [entry, is_new] = costs_.try_emplace(
          {to_ints(from.shape), to_ints(flatten_modes(from.layout)), to_ints(to),
           Ints{from.layout.offset(), from.is_image ? 1 : 0, to_image ? 1 : 0, bytes}});
      if (is_new) entry->second = cost(step);
      total += entry->second;
    }
    return total;
  }

  void solve() {
    Pbqp problem;
    for (const Unit& unit : units_) {
      Pbqp::Costs own(unit.forms.size());
      std::vector<std::pair<size_t, Pbqp::Matrix>> edges;
      for (size_t i = 0; i < unit.forms[0].inputs.size(); ++i) {
        const Source* source = source_of(unit.inputs[i]);
        if (source == nullptr) continue;
        const std::vector<Form>& made = units_[source->unit].forms;
        Pbqp::Matrix moves(made.size(), Pbqp::Costs(own.size()));
        for (size_t a = 0; a < made.size(); ++a) {
          // A maker that has no choice needs no edge, which keeps the problem sparse.
          Pbqp::Costs& row = made.size() == 1 ? own : moves[a];
          for (size_t b = 0; b < own.size(); ++b) {
            row[b] += cost_to_read(made[a].output, unit.inputs[i], unit.forms[b].inputs[i]);
          }
        }
        if (made.size() > 1) edges.emplace_back(source->unit, std::move(moves));
      }
      for (size_t b = 0; unit.node != nullptr && b < own.size(); ++b) {
        own[b] += cost(*unit.node, unit.forms[b]);
      }
      const size_t variable = problem.add_variable(std::move(own));
      for (const auto& [maker, moves] : edges) problem.connect(maker, variable, moves);
    }
    const std::vector<size_t> choices = problem.solve().choices;
    for (size_t i = 0; i < units_.size(); ++i) units_[i].choice = choices[i];
  }

  std::map<ValueId, Source> sources_;
  std::map<std::array<Ints, 4>, double> costs_;
};

}  // namespace edgewise
