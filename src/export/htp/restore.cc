#include "export/htp/rewrites.h"
#include "ops/resize.h"

namespace edgewise::htp {
namespace {

/// A Resize that gives `view` of `x`, as an image of shape `to`.
Result as_resize(Rewriter& r, ValueId x, const Shape& to, const Layout& view) {
  Shape from = to;
  Dims steps = row_major_strides(to);
  ops::Resize resize{.shape = to,
                     .scales = {1, 1, 1, 1},
                     .transform = ops::Resize::Transform::kAsymmetric,
                     .rounding = ops::Resize::Rounding::kFloor};
  std::optional<Layout::Rows> rest = Layout::Rows{view, {}};
  for (const size_t axis : {3, 2}) {
    rest = rest->starts.rows(to[axis]);
    if (!rest || rest->within.modes().empty()) return std::nullopt;
    const Mode& inner = rest->within.modes().back();
    if (inner.stride != 0) continue;
    from[axis] /= inner.extent;
    steps[axis] *= inner.extent;
    resize.scales[axis] = static_cast<double>(inner.extent);
  }
  const std::optional<Layout> pixels = view.through(Layout::strided(from, steps));
  // An axis that only repeats is a broadcast, which its reader may do for nothing.
  if (from == to || from[2] == 1 || from[3] == 1 || !pixels) return std::nullopt;

  const ValueId y = r.add(resize, {r.view(x, from, *pixels)});
  const Node* stored = r.graph().producer(x, Op::kDequantize);
  if (stored == nullptr) return y;
  return round_trip(r, y, affine_of(stored->op), r.dtype(stored->inputs[0]));
}

}  // namespace

Result restore_resize(Rewriter& r, const Node& node) {
  if (node.op != Op::kView || !is_float(r.dtype(node.inputs[0]))) return std::nullopt;
  const ValueId x = node.inputs[0];
  const Shape& to = r.shape(node.outputs[0]);
  const Layout& view = view_of(node.op);
  if (const Result y = to.size() == 4 ? as_resize(r, x, to, view) : std::nullopt) return y;

  // Beside a 1x1 convolution, the image has become a matrix with a row for each pixel.
  const std::optional<Layout::Rows> rows = to.size() == 2 ? view.rows(to[1]) : std::nullopt;
  if (!rows || rows->starts.modes().size() < 4) return std::nullopt;
  const std::span last = rows->starts.modes().from(rows->starts.modes().size() - 4);
  if (last[1].stride != 0 || last[3].stride != 0) return std::nullopt;
  const int64_t height = last[0].extent * last[1].extent, width = last[2].extent * last[3].extent;
  const Shape image = {to[0] / (height * width), to[1], height, width};
  const std::optional<Layout> planes = view.through(Layout::channels_last(image));
  const Result y = planes ? as_resize(r, x, image, *planes) : std::nullopt;
  return y ? Result(r.reshape(r.transpose(*y, channels_last_order(4)), to)) : std::nullopt;
}

Result restore_strided_conv(Rewriter& r, const Node& node) {
  using namespace weighted;
  if (node.op != Op::kLinear) return std::nullopt;
  const auto [root, view] = r.viewed(node.inputs[kInput]);
  const int64_t channels = r.shape(node.inputs[kInput])[1], count = r.type(root).count();
  const std::optional<Layout::Rows> rows = view.rows(channels);
  if (!rows || view.offset() != 0 || rows->within.modes().size() != 1) return std::nullopt;
  Modes modes = rows->starts.modes();
  if (modes.size() == 2) modes.insert(0, {});
  if (modes.size() != 3) return std::nullopt;

  // The root has its channels either last or first.
  const Mode &batch = modes[0], &down = modes[1], &across = modes[2];
  const int64_t channel = rows->within.modes()[0].stride, pixel = channel == 1 ? channels : 1;
  const int64_t stride = across.stride / pixel;
  if (stride < 2 || down.stride < across.stride) return std::nullopt;
  const int64_t width = down.stride / across.stride;
  const Shape image = {batch.extent, channels, count / (batch.extent * channels * width), width};
  const Layout whole = Layout::strided(image, {batch.stride, channel, width * pixel, pixel});
  if (!Frame{r.shape(root), whole}.is_whole() || down.stride != stride * width * pixel ||
      across.stride != stride * pixel || down.extent != ceil_div(image[2], stride) ||
      across.extent != ceil_div(width, stride)) {
    return std::nullopt;
  }
  const Shape& y = r.shape(node.outputs[0]);
  const ValueId result =
      r.add(ops::Convolution{Op::kConv, {.strides = {stride, stride}}, node.op.activation()},
            {r.view(root, image, whole),
             r.reshape(node.inputs[kWeights], {1, y[1], channels, 1, 1}), node.inputs[kBias]});
  return r.reshape(r.transpose(result, channels_last_order(4)), y);
}

}  // namespace edgewise::htp
