#include "plan/band_rules.h"

#include "ops/op.h"
#include "ops/pool.h"
#include "ops/convolution.h"
#include "ops/quantized.h"
#include "ops/movement.h"

namespace edgewise {
namespace {

using Result = std::optional<BandedNode>;

std::optional<size_t> axis_of(const Band& band, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (band.inner % element_count(shape.from(axis + 1)) == 0 &&
        element_count(shape.from(axis)) % (band.size * band.inner) == 0) {
      return axis;
    }
  }
  return std::nullopt;
}

/// The same range, in a tensor whose inner part has `to` elements for each `from`.
Band rescaled(Band band, int64_t from, int64_t to) {
  band.inner = band.inner * to / from;
  return band;
}

/// `x` is the band of input 0. A residual is cut like the output, and parameters stay whole.
BandedNode with_parameters(const Node& node, Attributes attributes, const Band& x, const Band& y) {
  BandedNode result{std::move(attributes), std::vector<std::optional<Band>>(node.inputs.size())};
  result.inputs[0] = x;
  const size_t residual = qweighted::is(node.op) ? qweighted::kResidual : weighted::kResidual;
  if (node.inputs.size() > residual) result.inputs[residual] = y;
  return result;
}

Result restrict_view(const Graph& graph, const Node& node, const Band& band) {
  const Layout view = view_of(node.attributes);
  const std::optional<Layout::Rows> outer = view.rows(band.size * band.inner);
  const std::optional<Layout::Rows> inner = outer ? outer->within.rows(band.inner) : std::nullopt;
  if (!inner || inner->starts.modes().size() != 1) return std::nullopt;
  const int64_t stride = inner->starts.modes()[0].stride, span = stride * band.size;
  if (stride <= 0 || graph.type(node.inputs[0]).count() % span != 0) return std::nullopt;

  // Every other mode must step over whole spans, or stay within one stride.
  Modes modes = outer->starts.modes();
  const size_t place = modes.size();
  if (place + inner->within.modes().size() >= kMaxModes) return std::nullopt;
  modes.append(inner->within.modes());
  int64_t lowest = view.offset() % span, highest = lowest;
  for (Mode& mode : modes) {
    if (mode.stride % span == 0) {
      mode.stride = mode.stride / band.size * band.count;
    } else {
      (mode.stride < 0 ? lowest : highest) += (mode.extent - 1) * mode.stride;
    }
  }
  if (lowest < 0 || highest >= stride) return std::nullopt;
  modes.insert(place, {band.count, stride});
  const int64_t offset = view.offset() / span * stride * band.count + view.offset() % span;
  return BandedNode{
      view_attributes(*band.shape_in(graph.shape(node.outputs[0])), Layout(modes, offset)),
      {Band{band.size, stride, band.first, band.count}}};
}

Result restrict_concat(const Graph& graph, const Node& node, const Band& band, size_t axis) {
  const size_t joined = node.attributes.integer("axis");
  if (joined == axis) return std::nullopt;
  BandedNode result{node.attributes};
  for (const ValueId part : node.inputs) {
    result.inputs.emplace_back(joined < axis ? band
                                             : rescaled(band, graph.shape(node.outputs[0])[joined],
                                                        graph.shape(part)[joined]));
  }
  return result;
}

Result restrict_window(const Graph& graph, const Node& node, const Band& band, Window window) {
  const Shape &x = graph.shape(node.inputs[0]), &y = graph.shape(node.outputs[0]);
  if (band.size != y[2] || band.inner != element_count(y.from(3))) return std::nullopt;
  Slide& slide = window[0];
  const int64_t start = slide.source(band.first, 0);
  const int64_t end = slide.source(band.first + band.count - 1, slide.size - 1) + 1;
  if (end <= 0 || start >= x[2] || end > x[2] + slide.pad_after) return std::nullopt;
  slide.pad_before = std::max<int64_t>(-start, 0);
  slide.pad_after = std::max<int64_t>(end - x[2], 0);
  Attributes attributes = node.attributes;
  write_window(window, attributes);
  const int64_t first = start + slide.pad_before;
  return with_parameters(node, std::move(attributes),
                         {x[2], element_count(x.from(3)), first, end - slide.pad_after - first},
                         band);
}

/// A pool's last window may hang over the edge, which for the maximum is just more padding.
Window pool_window(const Node& node) {
  Pool pool(node.attributes);
  if (node.op == "MaxPool") pool.window[0].pad_after += pool.window[0].stride;
  return pool.window;
}

}  // namespace

std::optional<Shape> Band::shape_in(const Shape& whole) const {
  const std::optional<size_t> axis = axis_of(*this, whole);
  if (!axis) return std::nullopt;
  Shape shape = whole;
  shape[*axis] = shape[*axis] / size * count;
  return shape;
}

Layout Band::view_in(const Band& held, int64_t elements) const {
  return {{{elements / (size * inner), held.count * inner}, {count * inner, 1}},
          (first - held.first) * inner};
}

Result restrict_to(const Graph& graph, const Node& node, const Band& band) {
  const Shape& y = graph.shape(node.outputs[0]);
  const std::optional<size_t> axis = axis_of(band, y);
  if (!axis || node.outputs.size() != 1 || node.inputs.empty()) return std::nullopt;
  if (node.op == "View") return restrict_view(graph, node, band);
  if (node.op == "Concat") return restrict_concat(graph, node, band, *axis);
  const AxisRule rule = find_op(node.op).axes;
  if (rule == AxisRule::kElementwise) {
    return BandedNode{node.attributes, {node.inputs.size(), band}};
  }
  const bool is_conv = node.op == "Conv" || node.op == "QConv";
  const bool is_pool = node.op == "MaxPool" || node.op == "AveragePool";
  const bool is_rowwise =
      rule == AxisRule::kRowwise &&
      (node.inputs.size() == 1 || node.op.ends_with("Linear") || node.op == "LayerNorm");
  if (*axis == 0 && (is_conv || is_pool || is_rowwise)) {
    const Shape& x = graph.shape(node.inputs[0]);
    return with_parameters(node, node.attributes,
                           rescaled(band, element_count(y.from(1)), element_count(x.from(1))),
                           band);
  }
  if (*axis != 2 || !(is_conv || is_pool)) return std::nullopt;
  return restrict_window(
      graph, node, band,
      is_pool ? pool_window(node) : weighted::window(node.attributes, graph.shape(node.inputs[1])));
}

}  // namespace edgewise
