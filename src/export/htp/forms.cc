#include "export/htp/forms.h"

#include "ops/movement.h"
#include "ops/op.h"
#include "ops/pool.h"
#include "ops/rows.h"

namespace edgewise::htp {
namespace {

using onnx::Form;
using onnx::Frame;

/// `count` as a height and a width that are as near each other as can be.
std::pair<int64_t, int64_t> squarest(int64_t count) {
  int64_t height = 1;
  for (int64_t side = 2; side * side <= count; ++side) {
    if (count % side == 0) height = side;
  }
  return {height, count / height};
}

/// The frames that store the elements in the same order: as given, as a matrix, and as an image.
std::vector<Frame> reshapes_of(const Frame& frame) {
  std::vector<Frame> frames = {frame};
  std::optional<Frame> stored = frame.stored();
  if (!stored || stored->shape.size() < 2) return frames;
  const Shape shape = stored->shape;
  const size_t rank = shape.size();
  frames.push_back(*stored);
  frames.push_back({{element_count(shape.before(rank - 1)), shape.back()}, stored->layout});
  if (rank != 4) {
    const auto [height, width] = squarest(shape[rank - 2]);
    stored->shape = {element_count(shape.before(rank - 2)), height, width, shape.back()};
  }
  if (const std::optional<Frame> image = stored->as_image()) frames.push_back(*image);
  return frames;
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

Form only_result(const Frame& frame) { return {{}, frame}; }

}  // namespace

bool FormFinder::allows(const Node& node, const Frame& frame, const Dims& axes) const {
  const auto last = std::ssize(frame.shape) - 1;
  if (node.op.as<ops::Reduce>()) return true;
  if (node.op != Op::kLinear) return !frame.is_image && axes == Dims{last};
  if (axes != Dims{1}) return false;
  return frame.is_image ? last == 3 && linear_ != LinearForm::kLinear
                        : last == 1 && linear_ != LinearForm::kConv;
}

std::optional<Form> FormFinder::rowwise(const Node& node, ValueId x, const Frame& frame) const {
  if (x != node.inputs[0] && x != node.outputs[0]) return std::nullopt;
  const int64_t columns = graph_.shape(x)[1];
  const std::optional<Dims> axes = axes_of_rows(frame, columns);
  if (!axes || !allows(node, frame, *axes)) return std::nullopt;
  const auto frame_of = [&](ValueId y) {
    const int64_t wanted = graph_.shape(y)[1];
    return wanted == columns ? frame : with_columns(frame, *axes, columns, wanted);
  };
  return Form{{frame_of(node.inputs[0])}, frame_of(node.outputs[0]), *axes};
}

std::optional<Form> FormFinder::matmul(const Node& node, ValueId x, const Frame& frame) const {
  const Shape& shape = frame.shape;
  if (frame.is_image || !frame.layout.is_identity() || shape.size() < 2 ||
      !std::ranges::equal(shape.from(shape.size() - 2), graph_.shape(x).from(1))) {
    return std::nullopt;
  }
  const auto frame_of = [&](ValueId y) {
    Shape own(shape.before(shape.size() - 2));
    own.append(graph_.shape(y).from(1));
    return Frame::of(own);
  };
  return Form{{frame_of(node.inputs[0]), frame_of(node.inputs[1])}, frame_of(node.outputs[0])};
}

std::optional<Form> FormFinder::form_with(const Node& node, ValueId x, const Frame& frame) const {
  if (frame.shape.size() > htp_.max_compute_rank) return std::nullopt;
  if (node.op.has(kElementwise)) return only_result(frame);
  if (node.op.has(kRowwise)) return rowwise(node, x, frame);
  return node.op == Op::kMatMul ? matmul(node, x, frame) : std::nullopt;
}

std::vector<Form> FormFinder::forms_near(const Node& node, ValueId x, const Frame& frame) const {
  std::vector<Form> forms;
  for (const Frame& near : reshapes_of(frame)) {
    if (const std::optional<Form> form = form_with(node, x, near)) forms.push_back(*form);
  }
  return forms;
}

Form FormFinder::ordered(const Node& node, const Dims& order, bool is_image) const {
  const auto frame_of = [&](ValueId x) {
    const Shape& shape = graph_.shape(x);
    if (shape.size() != order.size()) return Frame::of(shape);
    return Frame{permuted(shape, order), Layout::ordered(shape, order), is_image};
  };
  Form form{{}, frame_of(node.outputs[0]), order};
  form.inputs.reserve(node.inputs.size());
  for (const ValueId x : node.inputs) form.inputs.push_back(frame_of(x));
  return form;
}

std::vector<Form> FormFinder::own_forms(const Node& node) const {
  const ValueId y = node.outputs[0];
  const Shape& shape = graph_.shape(y);
  const Dims plain = all_axes(shape.size());
  std::vector<Form> forms;
  if (node.op.has(kElementwise)) {
    const bool fits = shape.size() <= htp_.max_compute_rank;
    forms.push_back(only_result(Frame::of(fits ? shape : Shape{element_count(shape)})));
    // A shape in which an operand that repeats can be broadcast.
    for (const ValueId x : node.inputs) {
      const Tensor* constant = graph_.constant(x);
      const Layout view =
          constant != nullptr ? constant->layout() : look_through_view(graph_, x).view;
      if (!view.repeats() || view.modes().size() < 2 || view.modes().size() > htp_.max_compute_rank)
        continue;
      Shape extents;
      for (const Mode& mode : view.modes()) extents.push_back(mode.extent);
      forms.push_back(only_result(Frame::of(extents)));
    }
  } else if (node.op.has(kRowwise)) {
    const auto frame_of = [&](ValueId x, bool as_image) {
      const Shape& matrix = graph_.shape(x);
      const auto [height, width] = squarest(matrix[0]);
      return as_image ? *Frame::of({1, height, width, matrix[1]}).as_image() : Frame::of(matrix);
    };
    const bool as_image = node.op == Op::kLinear && linear_ == LinearForm::kConv;
    forms.push_back({{frame_of(node.inputs[0], as_image)}, frame_of(y, as_image), {1}});
  } else if (node.op == Op::kMatMul) {
    forms.push_back(ordered(node, plain, false));
    // A batch of heads keeps an axis for them.
    const Layout view = look_through_view(graph_, node.inputs[0]).view;
    const auto batch = view.rows(element_count(graph_.shape(node.inputs[0]).from(1)));
    const int64_t heads = batch && shape[0] > 1 ? batch->starts.modes().back().extent : 1;
    forms.push_back(*matmul(node, y, Frame::of({shape[0] / heads, heads, shape[1], shape[2]})));
  } else if ((node.op.is(Op::kConcat, Op::kPad)) && shape.size() == 4) {
    const Dims last = channels_last_order(4);
    forms = {ordered(node, plain, false), ordered(node, plain, true), ordered(node, last, false),
             ordered(node, inverse_permutation(last), true)};
  } else {
    const bool slides = node.op.is(Op::kConv, Op::kConvTranspose) || node.op.as<ops::Pool>() ||
                        (node.op == Op::kResize && shape.size() > 2);
    forms.push_back(ordered(node, plain, slides));
    if (node.op.is(Op::kConv, Op::kConvTranspose)) forms[0].inputs.resize(1);
  }
  return forms;
}

std::optional<Frame> sliced_out(const Frame& part) {
  if (part.is_whole()) return part;
  if (part.layout.repeats() || part.shape.size() > kMaxRank / 2) return std::nullopt;
  // With gaps between the axes, no mode can span two of them.
  Shape roomy = part.shape;
  for (int64_t& size : roomy) size = 2 * size + 1;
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

}  // namespace edgewise::htp
