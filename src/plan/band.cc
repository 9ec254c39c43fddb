#include "plan/band.h"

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

Result restrict_view(const Graph& graph, const Node& node, const Band& band) {
  const Layout view = view_of(node.op);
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
  return BandedNode{ops::View{*band.shape_in(graph.shape(node.outputs[0])), Layout(modes, offset)},
                    {Band{band.size, stride, band.first, band.count}}};
}

/// The rows of an input of `size` that `slide` reads for `band`. It leaves in `slide` the padding
/// that remains around those.
std::optional<Band> rows_under(Slide& slide, const Band& band, int64_t size, int64_t inner) {
  const int64_t start = slide.source(band.first, 0);
  const int64_t end = slide.source(band.first + band.count - 1, slide.size - 1) + 1;
  if (end <= 0 || start >= size || end > size + slide.pad_after) return std::nullopt;
  slide.pad_before = std::max<int64_t>(-start, 0);
  slide.pad_after = std::max<int64_t>(end - size, 0);
  const int64_t first = start + slide.pad_before;
  return Band{size, inner, first, end - slide.pad_after - first};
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
  if (node.op == Op::kView) return restrict_view(graph, node, band);
  if (!node.op.has(kSliceable)) return std::nullopt;

  BandedNode result{node.op};
  const int64_t y_inner = element_count(y.from(*axis + 1));
  for (Region& region : graph.regions(node)) {
    const Shape& x = graph.shape(node.inputs[result.inputs.size()]);
    std::optional<Band>& part = result.inputs.emplace_back();
    const auto reach = std::ranges::find(region, static_cast<int64_t>(*axis), &Reach::axis);
    if (reach == region.end()) continue;
    const int64_t x_inner = element_count(x.from(reach - region.begin() + 1));
    if (reach->is_pointwise()) {
      part = {band.size, band.inner / y_inner * x_inner, band.first, band.count};
      continue;
    }
    if (band.size != y[*axis] || band.inner != y_inner) return std::nullopt;
    part = rows_under(reach->slide, band, x[*axis], x_inner);
    if (!part) return std::nullopt;
    Ints sizes;
    for (const Reach& each : std::span(region).subspan(2)) sizes.push_back(each.slide.size);
    Window window = node.op.geometry().window(sizes);
    window[*axis - 2] = reach->slide;
    result.op = node.op.with(window);
  }
  return result.inputs[0] ? Result(std::move(result)) : std::nullopt;
}

}  // namespace edgewise
