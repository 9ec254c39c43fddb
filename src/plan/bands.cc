// A tensor that is too large is "transient": it is never stored whole. A node that reads one and is
// not transient itself is a "sink", and is computed band by band.

#include "plan/tiling.h"

namespace edgewise {
namespace {

/// Reads a tensor as [outer, size, inner], and names a range of the middle axis.
struct Band {
  int64_t size = 1;
  int64_t inner = 1;
  int64_t first = 0;
  int64_t count = 0;

  bool is_along(const Band& other) const { return size == other.size && inner == other.inner; }

  /// The axis of `shape` that its own lies within, if there is one.
  std::optional<size_t> axis_in(const Shape& shape) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (inner % element_count(shape.from(axis + 1)) == 0 &&
          element_count(shape.from(axis)) % (size * inner) == 0) {
        return axis;
      }
    }
    return std::nullopt;
  }

  /// The band's own shape. Requires axis_in(whole).
  Shape shape_in(Shape whole) const {
    Size& extent = whole[axis_in(whole).value()];
    extent = extent / size * count;
    return whole;
  }

  /// Its elements, as a view of `held`: a band of a tensor of `elements` that covers this one.
  Layout view_in(const Band& held, int64_t elements) const {
    return {{{elements / (size * inner), held.count * inner}, {count * inner, 1}},
            (first - held.first) * inner};
  }
};

/// A node as it computes one band.
struct BandedNode {
  Op op;
  /// For each input; none where it is needed whole.
  std::vector<std::optional<Band>> inputs;
};

using Result = std::optional<BandedNode>;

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
  return BandedNode{ops::View{band.shape_in(graph.shape(node.outputs[0])), Layout(modes, offset)},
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

/// Restricts a node to `band` of its output, by the region rule of its operator. Empty if it cannot
/// compute that alone.
Result restrict_to(const Graph& graph, const Node& node, const Band& band) {
  const Shape& y = graph.shape(node.outputs[0]);
  const std::optional<size_t> axis = band.axis_in(y);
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
    Dims sizes;
    for (const Reach& each : std::span(region).subspan(2)) sizes.push_back(each.slide.size);
    Window window = node.op.geometry().window(sizes);
    window[*axis - 2] = reach->slide;
    result.op = node.op.with(window);
  }
  return result.inputs[0] ? Result(std::move(result)) : std::nullopt;
}

constexpr int64_t kMostBands = 64;

/// For one band of a sink: the band of each node that has to compute one, in the graph's order.
using Demand = std::map<NodeId, Band>;

class Bander {
 public:
  Bander(const Graph& graph, int64_t largest_bytes)
      : graph_(graph), largest_bytes_(largest_bytes), is_stored_(graph.values.size(), true) {
    for (const Node& node : graph.nodes) {
      if (node.outputs.size() != 1) continue;
      is_stored_[node.outputs[0]] = graph.type(node.outputs[0]).bytes() <= largest_bytes;
    }
    for (const Port& output : graph.outputs) is_stored_[root_of(graph, output.value)] = true;
    // Storing one more tensor makes a sink of an earlier node, and only shortens others' demands.
    for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
      while (is_sink(id) && demands_of(id).empty()) is_stored_[root_of(graph, obstacle_)] = true;
    }
  }

  Graph rebuild() && {
    result_ = graph_.without_nodes();
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (is_sink(id)) {
        add_sink(id);
      } else if (!is_transient(node.outputs[0])) {
        result_.adopt(node);
      }
    }
    return std::move(result_);
  }

 private:
  bool is_transient(ValueId value) const { return !is_stored_[root_of(graph_, value)]; }

  bool is_sink(NodeId id) const {
    const Node& node = graph_.nodes[id];
    return !is_transient(node.outputs[0]) &&
           std::ranges::any_of(node.inputs, [&](ValueId input) { return is_transient(input); });
  }

  /// The axes along which a sink might be cut. A matrix may be an image with a row for each pixel.
  std::vector<Band> axes_of(const Shape& shape) const {
    std::vector<std::pair<int64_t, int64_t>> axes;
    const int64_t row = shape.empty() ? Size(1) : element_count(shape.from(1));
    if (shape.size() > 2) axes = {{shape[0], row}, {shape[2], element_count(shape.from(3))}};
    for (const Value& value : graph_.values) {
      const Shape& image = value.type.shape;
      if (shape.size() != 2 || image.size() != 4 || value.constant ||
          image[0] * image[2] * image[3] != shape[0]) {
        continue;
      }
      add_new(axes, {{image[0], image[2] * image[3] * row}, {image[2], image[3] * row}});
    }
    if (!shape.empty()) add_new(axes, {{shape[0], row}});
    std::vector<Band> bands;
    for (const auto& [size, inner] : axes) {
      if (size > 1) bands.push_back({size, inner});
    }
    return bands;
  }

  /// One for each band: the fewest that are small enough, or else the smallest. If there is no way
  /// to cut the sink, it is empty, and `obstacle_` is a transient tensor that is to blame.
  std::vector<Demand> demands_of(NodeId sink) {
    const Node& node = graph_.nodes[sink];
    obstacle_ = *std::ranges::find_if(node.inputs, [&](ValueId x) { return is_transient(x); });
    std::vector<Demand> best;
    int64_t best_bytes = INT64_MAX;
    for (const Band& axis : axes_of(graph_.shape(node.outputs[0]))) {
      for (int64_t count = 2; count < 2 * std::min(axis.size, kMostBands); count *= 2) {
        std::vector<Demand> demands = cut(sink, axis, std::min(count, axis.size));
        if (demands.empty()) break;
        const int64_t bytes = largest_in(demands, sink);
        if (bytes <= largest_bytes_) return demands;
        // Where windows reach far, more bands only repeat more work.
        if (bytes > best_bytes - best_bytes / 8) continue;
        best = std::move(demands);
        best_bytes = bytes;
      }
    }
    return best;
  }

  std::vector<Demand> cut(NodeId sink, Band band, int64_t count) {
    std::vector<Demand> demands;
    for (int64_t i = 0; i < count; ++i) {
      band.first = band.size * i / count;
      band.count = band.size * (i + 1) / count - band.first;
      if (!trace(sink, demands.emplace_back(Demand{{sink, band}}))) return {};
    }
    return demands;
  }

  /// Walks back from the sink, so that all readers of a tensor come before it.
  bool trace(NodeId sink, Demand& demand) {
    for (auto it = demand.end(); it != demand.begin();) {
      const auto& [id, band] = *--it;
      const Node& node = graph_.nodes[id];
      const std::optional<BandedNode> banded = restrict_to(graph_, node, band);
      if (!banded) {
        if (id != sink) obstacle_ = node.outputs[0];
        return false;
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (is_transient(node.inputs[i]) && !ask(node.inputs[i], banded->inputs[i], demand)) {
          obstacle_ = node.inputs[i];
          return false;
        }
      }
    }
    return true;
  }

  bool ask(ValueId value, const std::optional<Band>& band, Demand& demand) const {
    if (!band) return false;
    Band& held = demand.emplace(graph_.values[value].producer, *band).first->second;
    const int64_t end = std::max(held.first + held.count, band->first + band->count);
    held.first = std::min(held.first, band->first);
    held.count = end - held.first;
    return held.is_along(*band);
  }

  int64_t largest_in(std::span<const Demand> demands, NodeId sink) const {
    int64_t bytes = 0;
    for (const Demand& demand : demands) {
      for (const auto& [id, band] : demand) {
        const Node& node = graph_.nodes[id];
        if (id == sink || node.op == Op::kView) continue;
        bytes =
            std::max<int64_t>(bytes, graph_.type(node.outputs[0]).bytes() / band.size * band.count);
      }
    }
    return bytes;
  }

  ValueId add(Node node) {
    const auto types = node.op.infer(result_.types(node.inputs));
    return result_.add_node(std::move(node), types).outputs[0];
  }

  ValueId add_view(ValueId x, const Shape& shape, const Layout& view) {
    if (const Tensor* tensor = result_.constant(x)) {
      return result_.add_constant(tensor->view(shape, view));
    }
    return add({ops::View{shape, view}, {x}});
  }

  /// Gives the sink's band.
  ValueId add_band(const Demand& demand) {
    std::map<ValueId, std::pair<ValueId, Band>> made;
    ValueId last = 0;
    for (const auto& [id, band] : demand) {
      const Node& original = graph_.nodes[id];
      const BandedNode banded = *restrict_to(graph_, original, band);
      Node node{banded.op, original.inputs, {}, original.sources};
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId whole = node.inputs[i];
        const std::optional<Band>& part = banded.inputs[i];
        if (!part) continue;
        const auto [value, held] =
            is_transient(whole) ? made.at(whole)
                                : std::pair(whole, Band{part->size, part->inner, 0, part->size});
        node.inputs[i] = add_view(value, part->shape_in(graph_.shape(whole)),
                                  part->view_in(held, graph_.type(whole).count()));
      }
      made[original.outputs[0]] = {last = add(std::move(node)), band};
    }
    return last;
  }

  void add_sink(NodeId id) {
    const Node& sink = graph_.nodes[id];
    const TensorType& type = graph_.type(sink.outputs[0]);
    const std::vector<Demand> demands = demands_of(id);
    const Band& axis = demands.at(0).at(id);
    // An image keeps its axes, so that the planner may still put its channels last.
    const bool is_image = type.rank() > 2 && axis.size == type.shape[2] &&
                          axis.inner == element_count(type.shape.from(3));
    const bool is_outermost = axis.size * axis.inner == type.count();
    Node concat{ops::Concat{is_image ? 2U : is_outermost ? 0U : 1U}};
    for (const Demand& demand : demands) {
      ValueId part = add_band(demand);
      if (!is_image && !is_outermost) {
        const int64_t count = result_.type(part).count(), row = demand.at(id).count * axis.inner;
        part = add_view(part, {count / row, row}, Layout::identity(count));
      }
      concat.inputs.push_back(part);
    }
    result_.adopt({ops::View{type.shape, Layout::identity(type.count())},
                   {add(std::move(concat))},
                   sink.outputs});
  }

  const Graph& graph_;
  int64_t largest_bytes_;
  /// For each value that is no view.
  std::vector<bool> is_stored_;
  ValueId obstacle_ = 0;
  Graph result_;
};

}  // namespace

Graph in_bands(const Graph& graph, int64_t largest_bytes) {
  return Bander(graph, largest_bytes).rebuild();
}

}  // namespace edgewise
