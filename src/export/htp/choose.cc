// One PBQP problem picks the form of every node. An edge costs the moves that the HTP makes between
// the producer's frame and the reader's.
#include "export/htp/forms.h"
#include "ops/movement.h"
#include "ops/op.h"
#include "plan/pbqp.h"

namespace edgewise::htp {
namespace {

using onnx::Form;
using onnx::Frame;

constexpr size_t kMostForms = 12;
/// Tensors are stored in tiles, so a reshape is not free. This is its share of a copy, unless it
/// changes the batch.
constexpr double kReshapeShare = 0.3;
/// The same for a transpose that ought to cancel one of the compiler's own, and may not.
constexpr double kCancelledShare = 0.1;
constexpr int64_t kTallRows = 512;
constexpr double kGatherFactor = 20;

/// The HTP gives each tensor a batch, a height, a width and channels, counting from its last axis.
int64_t batch_of(const Shape& shape) {
  return shape.size() > 3 ? element_count(shape.before(shape.size() - 3)) : 1;
}

/// An operand, as what is stored and the views of that.
struct Source {
  ValueId root = 0;
  /// Each with the value that it views, the first of which has the root's elements.
  std::vector<std::pair<ValueId, Layout>> views;
};

/// Moves, as the HTP makes them.
struct Toll {
  Toll operator+(const Toll& other) const {
    return {seconds + other.seconds, transposes + other.transposes};
  }

  double seconds = 0;
  int transposes = 0;
};

class Chooser {
 public:
  Chooser(const Graph& graph, const Accelerator& htp, LinearForm linear)
      : graph_(graph), htp_(htp), finder_(graph, htp, linear), forms_(graph.values.size()) {
    for (const Port& input : graph.inputs) forms_[input.value] = {{{}, plain(input.value)}};
    for (const Node& node : graph.nodes) {
      if (is_alias(node)) continue;
      nodes_.push_back(&node);
      forms_[node.outputs[0]] = finder_.own_forms(node);
    }
    // Frames spread downstream, then upstream, and what that added goes downstream again.
    for (const Node* node : nodes_) follow_producers(*node);
    for (size_t i = nodes_.size(); i-- > 0;) lead_producers(*nodes_[i]);
    for (const Node* node : nodes_) follow_producers(*node);
  }

  ChosenForms choose() {
    Pbqp problem;
    for (ValueId y = 0; y < std::ssize(forms_); ++y) {
      Pbqp::Costs costs(std::max<size_t>(forms_[y].size(), 1));
      const Node* linear = graph_.producer(y, Op::kLinear);
      for (size_t i = 0; linear != nullptr && i < costs.size(); ++i)
        costs[i] = own_seconds(*linear, forms_[y][i]);
      problem.add_variable(costs);
    }
    const size_t outside = problem.add_variable({0});
    const Form port;
    for_each_edge([&](const Node* reader, size_t operand, ValueId x) {
      const Source source = source_of(x);
      const auto readings = reader != nullptr ? std::span<const Form>(forms_[reader->outputs[0]])
                                              : std::span(&port, 1);
      Pbqp::Matrix costs(std::max<size_t>(forms_[source.root].size(), 1),
                         Pbqp::Costs(readings.size()));
      for (size_t i = 0; i < costs.size(); ++i) {
        for (size_t j = 0; j < readings.size(); ++j) {
          costs[i][j] = toll(source, i, x, wanted(reader, readings[j], operand, x)).seconds;
        }
      }
      problem.connect(source.root, reader != nullptr ? reader->outputs[0] : outside, costs);
    });
    return collect(problem.solve().choices);
  }

 private:
  /// A frame for an operand, which may be broadcast to it.
  struct Wanted {
    Frame frame;
    bool broadcasts = false;
  };

  Frame plain(ValueId x) const { return Frame::of(graph_.shape(x)); }

  /// Whether the node's result is in whatever frame its operand is.
  bool is_alias(const Node& node) const {
    if (node.op.is(Op::kView, Op::kDequantize)) return true;
    return node.op == Op::kQuantize && source_of(node.inputs[0]).views.empty();
  }

  Source source_of(ValueId x) const {
    const Node* node = graph_.producer(x);
    if (node == nullptr || !is_alias(*node)) return {x};
    Source source = source_of(node->inputs[0]);
    if (node->op == Op::kView) source.views.emplace_back(node->inputs[0], view_of(node->op));
    return source;
  }

  static size_t framed_operands(const Node& node, const Form& form) {
    return form.inputs.empty() ? node.inputs.size() : form.inputs.size();
  }

  Wanted wanted(const Node* reader, const Form& form, size_t operand, ValueId x) const {
    if (reader == nullptr) return {plain(x)};
    return form.inputs.empty() ? Wanted{form.output, true} : Wanted{form.inputs[operand]};
  }

  /// Calls `visit` with a reader, which is null for a graph output, an operand's index and its
  /// value.
  template <typename Visit>
  void for_each_edge(const Visit& visit) const {
    for (const Node* node : nodes_) {
      for (size_t i = 0; i < framed_operands(*node, forms_[node->outputs[0]][0]); ++i) {
        visit(node, i, node->inputs[i]);
      }
    }
    for (const Port& output : graph_.outputs) visit(nullptr, 0, output.value);
  }

  /// The operand as one view of the root, if there is such a view.
  std::optional<Layout> merged(const Source& source) const {
    std::optional<Layout> layout = plain(source.root).layout;
    for (const auto& [viewed, view] : source.views)
      layout = layout ? layout->through(view) : layout;
    return layout;
  }

  void offer(const Node& node, ValueId x, const Frame& frame) {
    std::vector<Form>& forms = forms_[node.outputs[0]];
    for (const Form& form : finder_.forms_near(node, x, frame)) {
      if (forms.size() < kMostForms && std::ranges::count(forms, form) == 0) forms.push_back(form);
    }
  }

  void follow_producers(const Node& node) {
    for (const ValueId x : node.inputs) {
      const Source source = source_of(x);
      const std::optional<Layout> view = merged(source);
      if (!view) continue;
      for (const Form& form : forms_[source.root]) {
        const std::optional<Layout> layout = form.output.layout.through(*view);
        if (!layout) continue;
        if (const auto frame = sliced_out({form.output.shape, *layout, form.output.is_image})) {
          offer(node, x, *frame);
        }
      }
    }
  }

  void lead_producers(const Node& node) {
    const std::vector<Form>& forms = forms_[node.outputs[0]];
    for (size_t i = 0; i < framed_operands(node, forms[0]); ++i) {
      const Source source = source_of(node.inputs[i]);
      const Node* producer = graph_.producer(source.root);
      const std::optional<Layout> view = merged(source);
      if (producer == nullptr || !view || !Frame{graph_.shape(source.root), *view}.is_whole())
        continue;
      for (const Form& form : forms) {
        const Frame frame = wanted(&node, form, i, node.inputs[i]).frame;
        if (const std::optional<Layout> layout = frame.layout.through(view->inverse())) {
          offer(*producer, source.root, {frame.shape, *layout, frame.is_image});
        }
      }
    }
  }

  /// Integers behind a Dequantize move as they are.
  int64_t element_bytes(ValueId x) const {
    const Node* node = graph_.producer(x);
    if (node != nullptr && (node->op.is(Op::kView, Op::kDequantize))) {
      return element_bytes(node->inputs[0]);
    }
    return Accelerator::stored_bytes({graph_.type(x).dtype, {}});
  }

  Toll toll(const Frame& from, const Shape& to, bool to_image, int64_t size) {
    const auto [entry, is_new] =
        tolls_.try_emplace({to_ints(from.shape), flatten_modes(from.layout), from.is_image,
                            to_ints(to), to_image, size});
    Toll& sum = entry->second;
    if (!is_new) return sum;
    const double copy = htp_.costs.node_seconds + htp_.stream_seconds(2 * size * element_count(to));
    const std::optional<onnx::Route> route = find_route(from, to, to_image, htp_.max_rank);
    if (!route) return sum = {kGatherFactor * copy};
    Shape shape = from.shape;
    for (const Move& move : route->executed) {
      const int64_t bytes = size * element_count(move.shape);
      const bool keeps_batch = batch_of(std::exchange(shape, move.shape)) == batch_of(move.shape);
      if (move.kind == Move::Kind::kTranspose) {
        sum = sum + Toll{htp_.transpose_seconds(bytes), 1};
      } else {
        sum.seconds += (htp_.costs.node_seconds + htp_.stream_seconds(2 * bytes)) *
                       (move.kind == Move::Kind::kReshape && keeps_batch ? kReshapeShare : 1);
      }
    }
    const int64_t written = std::ranges::count(route->written, Move::Kind::kTranspose, &Move::kind);
    sum.seconds += kCancelledShare * copy *
                   static_cast<double>(std::max<int64_t>(written - sum.transposes, 0));
    return sum;
  }

  /// What it takes to read `x`, if its root has its form number `choice`. This retraces the
  /// Exporter.
  Toll toll(const Source& source, size_t choice, ValueId x, const Wanted& wanted) {
    const int64_t size = element_bytes(x);
    const Tensor* constant = graph_.constant(source.root);
    if (constant != nullptr) {
      // One that cannot be broadcast is stored with all its repeats.
      const Shape shape = narrowed(constant->layout(), wanted.frame).shape;
      const int64_t count = constant->uniform_value() ? 0 : element_count(shape);
      return {static_cast<double>(size * count) / htp_.costs.memory_bytes_per_second};
    }
    Toll sum;
    Frame frame = forms_[source.root][choice].output;
    const auto apply = [&](ValueId viewed, const Layout& view) {
      if (const std::optional<Layout> layout = frame.layout.through(view)) {
        frame.layout = *layout;
        return;
      }
      const TensorType& type = graph_.type(viewed);
      const Shape shape = type.rank() <= htp_.max_rank ? type.shape : Shape{type.count()};
      sum = sum + toll(frame, shape, false, size);
      frame = {shape, view};
    };
    for (const auto& [viewed, view] : source.views) apply(viewed, view);
    const Frame read = wanted.broadcasts ? narrowed(frame.layout, wanted.frame)
                                         : Frame{wanted.frame.shape, wanted.frame.layout.inverse()};
    apply(x, read.layout);
    return sum + toll(frame, read.shape, wanted.frame.is_image, size);
  }

  /// What a form adds to the time of its node. The compiler spills tall matrices between layers,
  /// where it keeps images on the chip. A port is in main memory either way.
  double own_seconds(const Node& node, const Form& form) const {
    const ValueId x = node.inputs[0], y = node.outputs[0];
    if (node.op != Op::kLinear || form.output.is_image || graph_.shape(x)[0] < kTallRows) return 0;
    const auto is_y = [&](const Port& port) { return source_of(port.value).root == y; };
    int64_t bytes = 0;
    if (graph_.producer(source_of(x).root) != nullptr)
      bytes += element_bytes(x) * graph_.type(x).count();
    if (std::ranges::none_of(graph_.outputs, is_y))
      bytes += element_bytes(x) * graph_.type(y).count();
    return static_cast<double>(2 * bytes) / htp_.costs.memory_bytes_per_second;
  }

  ChosenForms collect(const std::vector<size_t>& choices) {
    ChosenForms chosen;
    for (const Node* node : nodes_) {
      const ValueId y = node->outputs[0];
      chosen.forms.emplace(y, forms_[y][choices[y]]);
      chosen.seconds += htp_.seconds(graph_, *node) + own_seconds(*node, chosen.forms.at(y));
    }
    const Form port;
    for_each_edge([&](const Node* reader, size_t operand, ValueId x) {
      const Source source = source_of(x);
      const Form& form = reader != nullptr ? chosen.forms.at(reader->outputs[0]) : port;
      const Toll paid = toll(source, choices[source.root], x, wanted(reader, form, operand, x));
      chosen.seconds += paid.seconds;
      chosen.transposes += paid.transposes;
    });
    return chosen;
  }

  const Graph& graph_;
  const Accelerator& htp_;
  FormFinder finder_;
  std::vector<const Node*> nodes_;
  /// By value. Constants and aliases have none.
  std::vector<std::vector<Form>> forms_;
  std::map<std::tuple<Ints, Ints, bool, Ints, bool, int64_t>, Toll> tolls_;
};

}  // namespace

ChosenForms choose_forms(const Graph& graph, const Accelerator& htp, LinearForm linear) {
  return Chooser(graph, htp, linear).choose();
}

}  // namespace edgewise::htp
