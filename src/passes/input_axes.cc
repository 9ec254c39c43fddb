// Each axis of an input is a digit of its row-major index. The digits are followed through the
// nodes that keep elements in their places or only move them, up to the first convolution.
#include "passes/axes.h"

namespace edgewise {
namespace {

/// For each axis of the input, the digit of a value's index that runs along it. One of extent 1 is
/// lost, or never counted anything.
using Digits = std::vector<Mode>;

Digits digits_of(const Shape& shape) {
  const Dims strides = row_major_strides(shape);
  Digits digits;
  for (size_t axis = 0; axis < shape.size(); ++axis) digits.push_back({shape[axis], strides[axis]});
  return digits;
}

/// The axis of `shape` that holds the top of `digit`, or -1 if that is lost.
int64_t axis_holding(const Mode& digit, const Shape& shape) {
  if (digit.extent <= 1) return -1;
  const Dims strides = row_major_strides(shape);
  const auto is_below = [&](int64_t stride) { return stride < digit.stride * digit.extent; };
  return std::ranges::find_if(strides, is_below) - strides.begin();
}

/// Of a digit that the view splits, this is the most significant part.
Mode digit_in_view(const Mode& digit, const Layout& view) {
  Mode result;
  int64_t inner = view.count(), highest = 0;
  for (const Mode& mode : view.modes()) {
    inner /= mode.extent;
    const int64_t step = std::abs(mode.stride), low = std::max<int64_t>(step, digit.stride);
    const int64_t high = std::min(step * mode.extent, digit.stride * digit.extent);
    if (high < 2 * low || high <= highest || low % step != 0) continue;
    highest = high;
    result = {high / low, inner * (low / step)};
  }
  return result;
}

/// For a node whose result has the axes of its operand, though perhaps with other sizes.
Mode digit_in_resized(const Mode& digit, const Shape& from, const Shape& to) {
  const int64_t axis = axis_holding(digit, from);
  if (axis < 0) return {};
  if (from == to) return digit;
  const int64_t before = row_major_strides(from)[axis], after = row_major_strides(to)[axis];
  if (from[axis] != to[axis] || digit.stride < before) return {to[axis], after};
  return {digit.extent, digit.stride / before * after};
}

bool slides_over_image(const Node& node) {
  return node.op.is(Op::kConv, Op::kConvTranspose, Op::kQConv) || node.op.as<ops::Pool>();
}

bool keeps_axes(const Op& op, size_t operand) {
  using enum OpKind;
  return op.has(kElementwise) || op == kConcat ||
         (operand == 0 && (op.has(kRowwise) || op.is(kCopy, kPad, kResize, kGather, kGridSample,
                                                     kScatterElements, kScatterND)));
}

/// The input's axes that lie along axes `first` to `last` of a value of `shape`.
std::vector<size_t> axes_along(const Digits& digits, const Shape& shape, int64_t first,
                               int64_t last) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < digits.size(); ++axis) {
    const int64_t holder = axis_holding(digits[axis], shape);
    if (holder >= first && holder <= last) axes.push_back(axis);
  }
  return axes;
}

/// What the input is, if a value of `shape` is [batch, channels, spatial...].
std::optional<ImageAxes> as_image(const Digits& digits, const Shape& shape) {
  const std::vector<size_t> channels = axes_along(digits, shape, 1, 1);
  const std::vector<size_t> spatial = axes_along(digits, shape, 2, kMaxRank);
  if (spatial.size() < 2 || spatial.back() - spatial.front() >= spatial.size() ||
      channels.size() > 1)
    return std::nullopt;
  const size_t last = digits.size() - 1;
  if (spatial.back() == last - 1 && axis_holding(digits[last], shape) != 0) {
    return ImageAxes{std::min<size_t>(spatial.front(), 1), true};
  }
  if (spatial.back() != last || spatial.front() == 0) return std::nullopt;
  // A volume is convolved plane by plane, so its depth may lie between, and count as the batch.
  const size_t first = channels.empty() ? spatial.front() - 1 : channels[0];
  if (axis_holding(digits[first], shape) == 0) return std::nullopt;
  return ImageAxes{first, false};
}

/// Whether `node` is a 1x1 convolution of the input, written as a matmul with rows of pixels.
bool is_pointwise(const Node& node, const Digits& digits, const Shape& shape) {
  return node.op.is(Op::kLinear, Op::kQLinear) &&
         axes_along(digits, shape, 1, 1) == std::vector<size_t>{1} &&
         std::ranges::count_if(axes_along(digits, shape, 0, 0),
                               [](size_t axis) { return axis > 1; }) >= 2;
}

bool multiplies_activations(const Node& node, const Graph& graph) {
  return node.op == Op::kAttention ||
         (node.op == Op::kMatMul && graph.constant(node.inputs[0]) == nullptr &&
          graph.constant(node.inputs[1]) == nullptr);
}

InputAxes follow_axes(const Graph& graph, ValueId input) {
  InputAxes axes;
  if (graph.type(input).rank() < 3 || graph.type(input).count() == 0) return axes;
  std::vector<ImageAxes> images;
  std::map<ValueId, Digits> reached = {{input, digits_of(graph.shape(input))}};
  for (const Node& node : graph.nodes) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const auto entry = reached.find(node.inputs[operand]);
      if (entry == reached.end() || graph.type(node.outputs[0]).count() == 0) continue;
      Digits digits = entry->second;
      const Shape &from = graph.shape(entry->first), &to = graph.shape(node.outputs[0]);
      if (operand == 0 && is_pointwise(node, digits, from)) {
        images.emplace_back();
      } else if (slides_over_image(node)) {
        const std::optional<ImageAxes> image = as_image(digits, from);
        if (image && operand == 0) images.push_back(*image);
      } else if (multiplies_activations(node, graph)) {
        axes.has_heads = axes.has_heads || axis_holding(digits[1], from) == 0;
      } else if (node.op == Op::kView) {
        for (Mode& digit : digits) digit = digit_in_view(digit, view_of(node.op));
        reached.emplace(node.outputs[0], std::move(digits));
      } else if (from.size() == to.size() && keeps_axes(node.op, operand)) {
        for (Mode& digit : digits) digit = digit_in_resized(digit, from, to);
        // The operand with most of the axes counts, as x does in mean(x) - x.
        const auto lost = [](const Digits& each) {
          return std::ranges::count(each, 1, &Mode::extent);
        };
        Digits& known = reached[node.outputs[0]];
        if (known.empty() || lost(digits) < lost(known)) known = std::move(digits);
      }
    }
  }
  if (!images.empty() && std::ranges::count(images, images[0]) == std::ssize(images)) {
    axes.image = images[0];
  }
  return axes;
}

}  // namespace

std::map<std::string, InputAxes> find_input_axes(const Graph& graph) {
  std::map<std::string, InputAxes> axes;
  for (const Port& input : graph.inputs) axes[input.name] = follow_axes(graph, input.value);
  return axes;
}

}  // namespace edgewise
