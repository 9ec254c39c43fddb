// The forms that a node may take on the HTP.
#include "export/htp/rewrites.h"
#include "legalize/decompose.h"
#include "ops/rows.h"

namespace edgewise::htp {
namespace {

/// The image with a pixel for each row of `matrix`, as near to a square as can be. Its batch is
/// whatever axes come before.
std::optional<Frame> as_square_image(const Frame& matrix) {
  const size_t rank = matrix.shape.size();
  const int64_t rows = matrix.shape[rank - 2];
  int64_t height = 1;
  for (int64_t side = 2; side * side <= rows; ++side) {
    if (rows % side == 0) height = side;
  }
  const int64_t batch = element_count(matrix.shape.before(rank - 2));
  return Frame{{batch, height, rows / height, matrix.shape.back()}, matrix.layout}.as_image();
}

/// The frame that `part` would have once it is sliced out of its tensor. Empty if it is a
/// broadcast.
std::optional<Frame> sliced_out(const Frame& part) {
  if (part.is_whole()) return part;
  if (part.layout.repeats() || part.shape.size() > kMaxRank / 2) return std::nullopt;
  // With gaps between the axes, no mode can span two of them.
  Shape roomy = part.shape;
  for (Size& size : roomy) size = 2 * size + 1;
  const Dims places = row_major_strides(roomy);
  const std::optional<Layout> apart = Layout::strided(part.shape, places).through(part.layout);
  if (!apart) return std::nullopt;
  Frame frame{Shape(places.size(), 1), apart->compacted(), part.is_image};
  for (const Mode& mode : apart->modes()) {
    const auto is_within = [&](int64_t place) { return place <= std::abs(mode.stride); };
    frame.shape[std::ranges::find_if(places, is_within) - places.begin()] *= mode.extent;
  }
  return frame;
}

/// The frames that store the elements in the same order: as given, as a matrix, and as an image.
std::array<std::optional<Frame>, 4> reshapes_of(const std::optional<Frame>& frame) {
  const std::optional<Frame> stored = frame ? frame->stored() : std::nullopt;
  if (!stored || stored->shape.size() < 2) return {frame};
  const Shape& shape = stored->shape;
  return {frame, stored,
          Frame{{element_count(shape.before(shape.size() - 1)), shape.back()}, stored->layout},
          shape.size() == 4 ? stored->as_image() : as_square_image(*stored)};
}

/// The neighbouring axes of `frame` along which the rows of a matrix with `columns` run.
std::optional<Dims> axes_of_rows(const Frame& frame, int64_t columns) {
  const std::optional<Layout::Rows> rows = frame.layout.rows(columns);
  if (!rows || rows->within.modes().size() != 1) return std::nullopt;
  const int64_t stride = rows->within.modes()[0].stride;
  const Dims places = row_major_strides(frame.shape);
  Dims axes;
  int64_t count = 1;
  for (const int64_t axis : all_axes(places.size())) {
    if (frame.shape[axis] == 1 || places[axis] < stride || places[axis] >= stride * columns)
      continue;
    axes.push_back(axis);
    count *= frame.shape[axis];
  }
  return count == columns && places[axes.back()] == stride ? std::optional(axes) : std::nullopt;
}

/// The frame of a matrix that has its rows in the same order, and `to` columns in place of `from`.
Frame with_columns(Frame frame, const Dims& axes, int64_t from, int64_t to) {
  if (from == to) return frame;
  const Layout::Rows rows = *frame.layout.rows(from);
  const int64_t stride = rows.within.modes()[0].stride;
  Modes modes = rows.starts.modes();
  for (Mode& mode : modes) {
    if (mode.stride > stride) mode.stride = mode.stride / from * to;
  }
  modes.push_back({to, stride});
  frame.layout = Layout(modes);
  for (const int64_t axis : axes) frame.shape[axis] = axis == axes[0] ? to : 1;
  return frame;
}

bool can_run_along(const Op& op, const Frame& frame, const Dims& axes, LinearForm linear) {
  const auto last = std::ssize(frame.shape) - 1;
  if (op.as<ops::Reduce>() != nullptr) return true;
  if (op != Op::kLinear) return !frame.is_image && axes == Dims{last};
  return axes == Dims{1} && (frame.is_image ? last == 3 && linear != LinearForm::kLinear
                                            : last == 1 && linear != LinearForm::kConv);
}

std::optional<Form> rowwise_form(const Graph& graph, const Node& node, LinearForm linear, ValueId x,
                                 const Frame& frame) {
  if (x != node.inputs[0] && x != node.outputs[0]) return std::nullopt;
  const int64_t columns = graph.shape(x)[1];
  const std::optional<Dims> axes = axes_of_rows(frame, columns);
  if (!axes || !can_run_along(node.op, frame, *axes, linear)) return std::nullopt;
  const auto frame_of = [&](ValueId y) {
    return with_columns(frame, *axes, columns, graph.shape(y)[1]);
  };
  return Form{{{frame_of(node.inputs[0])}}, frame_of(node.outputs[0]), *axes};
}

Form elementwise_form(const Node& node, const Frame& frame) {
  return {std::vector<Need>(node.inputs.size(), {frame, true}), frame};
}

/// With the axes `batch` in place of the one that the primitive has.
Form matmul_form(const Graph& graph, const Node& node, const Shape& batch) {
  const auto frame_of = [&](ValueId x) {
    Shape shape = batch;
    shape.append(graph.shape(x).from(1));
    return Frame::of(shape);
  };
  return {{{frame_of(node.inputs[0])}, {frame_of(node.inputs[1])}}, frame_of(node.outputs[0])};
}

Form ordered_form(const Graph& graph, const Node& node, const Dims& order, bool is_image) {
  const auto frame_of = [&](ValueId x) {
    const Shape& shape = graph.shape(x);
    return shape.size() == order.size() ? in_order(shape, order, is_image) : Frame::of(shape);
  };
  Form form{{}, frame_of(node.outputs[0]), order};
  for (const ValueId x : node.inputs) form.inputs.push_back({frame_of(x)});
  if (node.op.as<ops::Convolution>() != nullptr) form.inputs.resize(1);
  return form;
}

std::vector<Form> elementwise_forms(const Graph& graph, const Node& node) {
  const size_t most = target().max_compute_rank;
  const TensorType& y = graph.type(node.outputs[0]);
  std::vector forms = {
      elementwise_form(node, Frame::of(y.rank() <= most ? y.shape : Shape{y.count()}))};
  // A shape in which an operand that repeats can be broadcast.
  for (const ValueId x : node.inputs) {
    const Tensor* constant = graph.constant(x);
    const Layout view = constant != nullptr ? constant->layout() : look_through_view(graph, x).view;
    if (!view.repeats() || view.modes().size() < 2 || view.modes().size() > most) continue;
    forms.push_back(elementwise_form(node, Frame::of(all_and_distinct(view).first)));
  }
  return forms;
}

}  // namespace

std::vector<Form> forms_near(const Graph& graph, const Node& node, LinearForm linear, ValueId x,
                             const Frame& frame) {
  std::vector<Form> forms;
  for (const std::optional<Frame>& near : reshapes_of(sliced_out(frame))) {
    if (!near || near->shape.size() > target().max_compute_rank) continue;
    const Shape& shape = near->shape;
    if (node.op.has(kElementwise)) {
      forms.push_back(elementwise_form(node, *near));
    } else if (node.op.has(kRowwise)) {
      if (auto form = rowwise_form(graph, node, linear, x, *near)) forms.push_back(*form);
    } else if (node.op == Op::kMatMul && *near == Frame::of(shape) && shape.size() >= 2 &&
               std::ranges::equal(shape.from(shape.size() - 2), graph.shape(x).from(1))) {
      forms.push_back(matmul_form(graph, node, Shape(shape.before(shape.size() - 2))));
    }
  }
  return forms;
}

std::vector<Form> own_forms(const Graph& graph, const Node& node, LinearForm linear) {
  const ValueId x = node.inputs[0], y = node.outputs[0];
  const Shape& shape = graph.shape(y);
  if (node.op.has(kElementwise)) return elementwise_forms(graph, node);
  if (node.op.has(kRowwise)) {
    const auto frame_of = [&](ValueId value) {
      const Frame matrix = Frame::of(graph.shape(value));
      const bool as_conv = node.op == Op::kLinear && linear == LinearForm::kConv;
      return as_conv ? *as_square_image(matrix) : matrix;
    };
    return {{{{frame_of(x)}}, frame_of(y), {1}}};
  }
  if (node.op == Op::kMatMul) {
    // A batch of heads keeps an axis for them.
    const int64_t heads = count_heads(graph, x);
    return {matmul_form(graph, node, {shape[0]}),
            matmul_form(graph, node, {shape[0] / heads, heads})};
  }
  const Dims plain = all_axes(shape.size()), last = channels_last_order(4);
  if (node.op.is(Op::kConcat, Op::kPad) && shape.size() == 4) {
    return {ordered_form(graph, node, plain, false), ordered_form(graph, node, plain, true),
            ordered_form(graph, node, last, false),
            ordered_form(graph, node, inverse_permutation(last), true)};
  }
  return {ordered_form(graph, node, plain, node.op == Op::kResize || window_of(graph, node))};
}

}  // namespace edgewise::htp
