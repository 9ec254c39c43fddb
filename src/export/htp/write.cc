// What forms and the moves between them cost on the HTP.
#include "export/htp/rewrites.h"

namespace edgewise::htp {
namespace {

/// Tensors are stored in tiles, so a reshape is not free. This is its share of a copy, unless it
/// changes the batch.
constexpr double kReshapeShare = 0.3;
/// The same for a transpose that ought to cancel one of the compiler's own, and may not.
constexpr double kCancelledShare = 0.1;
constexpr int64_t kTallRows = 512;
constexpr double kGatherFactor = 20;

/// The HTP gives each tensor a batch, a height, a width and channels, counting from its last axis.
int64_t batch_of(const Shape& shape) {
  return shape.size() > 3 ? element_count(shape.before(shape.size() - 3)) : Size(1);
}

double copy_seconds(int64_t bytes) {
  return target().costs.node_seconds + target().stream_seconds(2 * bytes);
}

/// The time of `step`, and how many transposes the HTP executes for it.
std::pair<double, int64_t> seconds_and_transposes(const Relayout& step) {
  const double copy = copy_seconds(step.element_bytes * element_count(step.to));
  const auto route = find_route(step.from, step.to, step.to_image, target().max_rank);
  if (!route) return {kGatherFactor * copy, 0};
  double seconds = 0;
  Shape shape = step.from.shape;
  for (const Move& move : route->executed) {
    const int64_t bytes = step.element_bytes * element_count(move.shape);
    const bool keeps_batch = batch_of(std::exchange(shape, move.shape)) == batch_of(move.shape);
    const double share = move.kind == Move::Kind::kReshape && keeps_batch ? kReshapeShare : 1;
    seconds += move.kind == Move::Kind::kTranspose ? target().transpose_seconds(bytes)
                                                   : share * copy_seconds(bytes);
  }
  const int64_t executed = std::ranges::count(route->executed, Move::Kind::kTranspose, &Move::kind);
  const int64_t written = std::ranges::count(route->written, Move::Kind::kTranspose, &Move::kind);
  const auto cancelled = static_cast<double>(std::max<int64_t>(written - executed, 0));
  return {seconds + kCancelledShare * copy * cancelled, executed};
}

class Writer : FormChooser<Form> {
 public:
  Writer(const Graph& graph, LinearForm linear) : FormChooser(graph), linear_(linear) {}

  Exported write() {
    choose();
    Exported exported{.seconds = target().costs.call_seconds};
    onnx::Dialect dialect{target().max_rank, true};
    for (const Unit& unit : units_) {
      add_moves(unit, exported);
      if (unit.node == nullptr) continue;
      const Form& form = unit.form();
      exported.seconds += target().seconds(graph_, *unit.node) + cost(*unit.node, form);
      dialect.forms[unit.node->outputs[0]] = form;
    }
    exported.model = onnx::to_model(graph_, dialect);
    return exported;
  }

 private:
  void add_moves(const Unit& unit, Exported& exported) const {
    for (size_t i = 0; i < unit.form().inputs.size(); ++i) {
      const ValueId x = unit.inputs[i];
      if (source_of(x) == nullptr) continue;
      const bool is_at_port = unit.node == nullptr || units_[source_of(x)->unit].node == nullptr;
      for (const Relayout& step : relayouts(x, unit.form().inputs[i])) {
        const auto [seconds, transposes] = seconds_and_transposes(step);
        exported.seconds += seconds;
        exported.transposes.insert(exported.transposes.end(), transposes,
                                   {names_at(graph_, unit.node ? unit.node->outputs[0] : x),
                                    is_at_port, step.element_bytes * element_count(step.to)});
      }
    }
  }

  bool is_alias(const Node& node) const override {
    return node.op.is(Op::kView, Op::kDequantize) ||
           (node.op == Op::kQuantize && source_of(node.inputs[0])->views.empty());
  }

  Frame plain(ValueId x) const override {
    const TensorType& type = graph_.type(x);
    return Frame::of(type.rank() <= target().max_rank ? type.shape : Shape{type.count()});
  }

  void propose(const Node& node, std::vector<Form>& forms) const override {
    if (forms.empty()) forms = own_forms(graph_, node, linear_);
    for (const ValueId x : values_of(node)) {
      for (const Frame& frame : frames_of(x)) {
        for (const Form& form : forms_near(graph_, node, linear_, x, frame)) {
          add_once(forms, form, kMostFrames);
        }
      }
    }
  }

  double cost(const Relayout& step) const override { return seconds_and_transposes(step).first; }

  /// What a form adds to the time of its node, by traffic to main memory.
  double cost(const Node& node, const Form& form) const override {
    int64_t bytes = node.op == Op::kLinear && !form.output.is_image ? 2 * spilled_bytes(node) : 0;
    // A constant that cannot be broadcast is stored with all its repeats.
    for (size_t i = 0; i < form.inputs.size(); ++i) {
      const Tensor* constant = graph_.constant(node.inputs[i]);
      if (constant == nullptr || constant->uniform_value()) continue;
      const Shape stored = narrowed(constant->layout(), form.inputs[i].frame).shape;
      bytes += Accelerator::stored_bytes({constant->dtype(), stored});
    }
    return static_cast<double>(bytes) / target().costs.memory_bytes_per_second;
  }

  /// The compiler spills tall matrices between layers, where it keeps images on the chip. A port is
  /// in main memory either way.
  int64_t spilled_bytes(const Node& linear) const {
    const ValueId x = linear.inputs[0], y = linear.outputs[0];
    const Source* source = source_of(x);
    if (source == nullptr || graph_.shape(x)[0] < kTallRows) return 0;
    const bool is_output = std::ranges::any_of(graph_.outputs, [&](const Port& port) {
      return source_of(port.value) != nullptr && source_of(port.value)->root == y;
    });
    const int64_t read =
        graph_.producer(source->root) != nullptr ? graph_.type(x).count() : Size(0);
    return source->element_bytes * (read + (is_output ? Size(0) : graph_.type(y).count()));
  }

  LinearForm linear_;
};

}  // namespace

Exported write_in_best_forms(const Graph& graph, LinearForm linear) {
  return Writer(graph, linear).write();
}

}  // namespace edgewise::htp
