#include "formats/onnx/exporter.h"

#include <cmath>

#include "ops/view.h"

namespace edgewise::onnx {
namespace {

std::vector<Declaration> declare(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<Declaration> declarations;
  for (const Port& port : ports) {
    const TensorType& type = graph.type(port.value);
    declarations.push_back({port.name, static_cast<int64_t>(type.dtype), type.shape});
  }
  return declarations;
}

/// The integers that a Quantization is stored as.
struct Storage {
  explicit Storage(const Quantization& quantization) {
    using enum DType;
    const int bits = quantization.bits;
    require(bits == 4 || bits == 8 || bits == 16 || bits == 32, "ONNX has no {}-bit type", bits);
    const auto [low, high] = std::ranges::minmax(quantization.zero_points);
    const bool is_signed = bits == 32 || low < 0 || high == 0;
    dtype = bits <= 8 ? (is_signed ? kInt8 : kUint8) : is_signed ? kInt16 : kUint16;
    if (bits == 32) dtype = kInt32;
    if (bits == 4) packed = is_signed ? kInt4 : kUint4;
    lowest = is_signed ? -std::ldexp(1, bits - 1) : 0;
    highest = lowest + std::ldexp(1, bits) - 1;
  }

  DType dtype;
  int64_t packed = 0;
  double lowest;
  double highest;
};

Tensor round_to_integers(const Tensor& real, const Quantization& quantization, size_t axis,
                         const Storage& storage) {
  require(real.dtype() == DType::kFloat32, "only float32 constants can be quantized");
  const Tensor dense = real.dense();
  const float* values = dense.data<float>();
  Tensor result({storage.dtype, real.shape()});
  const TensorRef stored = result.ref();
  const int64_t count = real.count(), channels = std::ssize(quantization.scales);
  const int64_t run = channels == 1 ? count : element_count(real.shape().from(axis + 1));
  for (int64_t first = 0; first < count; first += run) {
    const int64_t channel = first / run % channels;
    const double scale = static_cast<float>(quantization.scales[channel]);
    const auto zero_point = static_cast<double>(quantization.zero_points[channel]);
    for (int64_t i = first; i < first + run; ++i) {
      const double level = std::rint(values[i] / scale) + zero_point;
      stored.set(i, level > storage.lowest ? std::min(level, storage.highest) : storage.lowest);
    }
  }
  return result;
}

}  // namespace

Exporter::Exporter(const Graph& graph)
    : graph_(graph), model_(declare(graph, graph.inputs), declare(graph, graph.outputs)) {
  for (const Port& input : graph.inputs) {
    define(input.value, input.name, Frame::of(graph.shape(input.value)));
  }
}

const Frame* Exporter::frame(ValueId x) const {
  return graph_.constant(x) == nullptr ? &held_.at(x).frame : nullptr;
}

void Exporter::define(ValueId x, Name name, Frame frame) {
  held_[x] = {std::move(name), frame, graph_.type(x).dtype, std::nullopt};
}

void Exporter::define_view(ValueId y, ValueId x, const Layout& view) { held_[y] = viewed(x, view); }

void Exporter::define_dequantized(ValueId y, ValueId x, const Affine& affine) {
  held_[y] = held(x);
  held_[y].affine = affine;
}

Exporter::Held Exporter::held(ValueId x) {
  if (!held_.contains(x)) {
    const Tensor& tensor = *graph_.constant(x);
    const std::optional<Quantization>& quantization = graph_.values[x].quantization;
    define(x,
           quantization ? write_quantized(tensor, *quantization, quantization->axis, "constant")
                        : write_constant(tensor, "constant"),
           Frame::of(tensor.shape()));
  }
  return held_.at(x);
}

Exporter::Held Exporter::viewed(ValueId x, const Layout& view) {
  Held result = held(x);
  if (const std::optional<Layout> merged = result.frame.layout.through(view)) {
    result.frame.layout = *merged;
  } else {
    result.name = write_view(result, graph_.shape(x));
    result.frame = {graph_.shape(x), view};
  }
  return result;
}

Name Exporter::write_view(const Held& held, const Shape& shape) {
  const Layout& view = held.frame.layout;
  Name& name = views_[{held.name, to_ints(shape), flatten_modes(view), view.offset()}];
  if (name.empty()) name = add_view(model_, held.name, held.frame.shape, view, shape);
  return name;
}

Name Exporter::read(ValueId x, const Shape& shape, const Layout& view) {
  if (graph_.constant(x) != nullptr && !graph_.values[x].quantization) {
    return write_constant(graph_.constant(x)->view(shape, view), "constant");
  }
  const Held source = viewed(x, view);
  return write_dequantized(source, write_view(source, shape));
}

Name Exporter::read_holder(ValueId x) {
  const Held source = held(x);
  return write_dequantized(source, source.name);
}

Name Exporter::write_dequantized(const Held& held, const Name& stored) {
  if (!held.affine) return stored;
  const auto [scale, zero_point] = parameters(*held.affine, held.dtype);
  Name& real = dequantized_[{stored, scale}];
  if (real.empty()) real = model_.add("DequantizeLinear", {stored, scale, zero_point});
  return real;
}

Name Exporter::read_to_broadcast(ValueId x, const Frame& frame) {
  const Tensor* constant = graph_.constant(x);
  if (constant != nullptr && constant->uniform_value()) return read(x, {}, {});
  const Layout view = frame.layout.inverse();
  const std::optional<Layout> places =
      (constant != nullptr ? constant->layout() : held_.at(x).frame.layout).through(view);
  const std::optional<Dims> strides = places ? places->strides(frame.shape) : std::nullopt;
  if (!strides) return read(x, frame);

  Shape narrow = frame.shape;
  for (size_t axis = 0; axis < narrow.size(); ++axis) {
    if ((*strides)[axis] == 0) narrow[axis] = 1;
  }
  const auto corner = view.through(Layout::strided(narrow, row_major_strides(frame.shape)));
  return corner ? read(x, narrow, *corner) : read(x, frame);
}

Name Exporter::read_per_channel(ValueId x, const Shape& shape, std::string_view role) {
  const Tensor* constant = graph_.constant(x);
  if (constant == nullptr) return read(x, shape);
  Name& name = weights_[{x, to_ints(shape)}];
  if (!name.empty()) return name;
  const Tensor reshaped = constant->view(shape, Layout::identity(constant->count()));
  const std::optional<Quantization>& quantization = graph_.values[x].quantization;
  return name = quantization ? write_quantized(reshaped, *quantization, 0, role)
                             : model_.constant(reshaped, role);
}

Name Exporter::read_transposed_weights(ValueId x) {
  const Shape& w = graph_.shape(x);
  Dims order = all_axes(w.size());
  std::swap(order[1], order[2]);
  const Layout view = Layout::transpose(w, order);
  Shape shape = {w[0] * w[2], w[1]};
  shape.append(w.from(3));

  const std::optional<Quantization>& quantization = graph_.values[x].quantization;
  if (!quantization) return read(x, shape, view);
  if (w[0] == 1 || quantization->scales.size() == 1) {
    return write_quantized(graph_.constant(x)->view(shape, view), *quantization, 1, "weight");
  }
  // With groups, no one axis of ONNX's weights runs over all output channels.
  const Shape filters = {w[0] * w[1], element_count(w.from(2))};
  return add_view(model_, read_per_channel(x, filters, "weight"), filters, view, shape);
}

/// Only what is stored goes into the file, and an Expand repeats it.
Name Exporter::write_constant(const Tensor& tensor, std::string_view role) {
  if (!tensor.layout().repeats()) return model_.constant(tensor, role);
  Modes first_of_each, repeated;
  int64_t index_stride = 1, stored_count = 1;
  for (size_t i = tensor.layout().modes().size(); i-- > 0;) {
    const Mode& mode = tensor.layout().modes()[i];
    repeated.insert(0, {mode.extent, mode.stride == 0 ? 0 : stored_count});
    if (mode.stride != 0) {
      first_of_each.insert(0, {mode.extent, index_stride});
      stored_count *= mode.extent;
    }
    index_stride *= mode.extent;
  }
  const Name stored = model_.constant(tensor.view({stored_count}, Layout(first_of_each)), role);
  return add_view(model_, stored, {stored_count}, Layout(repeated), tensor.shape());
}

Name Exporter::write_quantized(const Tensor& real, const Quantization& quantization, size_t axis,
                               std::string_view role) {
  const int64_t channels = std::ssize(quantization.scales);
  require(std::ssize(quantization.zero_points) == channels &&
              (channels == 1 || (axis < real.shape().size() && real.shape()[axis] == channels)),
          "the {} has {} scales, which do not fit its shape", role, channels);
  const Storage storage(quantization);
  if (quantization.bits == 4 || quantization.bits == 16) model_.need_opset(21);

  const Shape shape = channels == 1 ? Shape{} : Shape{channels};
  const Tensor scales({DType::kFloat32, shape}), zero_points({storage.dtype, shape});
  for (int64_t i = 0; i < channels; ++i) {
    scales.ref().set(i, quantization.scales[i]);
    zero_points.ref().set_int(i, quantization.zero_points[i]);
  }
  Attributes attributes;
  if (channels > 1) attributes.set("axis", static_cast<int64_t>(axis));
  return model_.add(
      "DequantizeLinear",
      {model_.constant(round_to_integers(real, quantization, axis, storage), role, storage.packed),
       model_.constant(scales, fmt::format("{}_scale", role)),
       model_.constant(zero_points, fmt::format("{}_zero_point", role), storage.packed)},
      attributes);
}

std::pair<Name, Name> Exporter::parameters(const Affine& affine, DType stored) {
  if (size_of(stored) == 2) model_.need_opset(21);
  std::pair<Name, Name>& names = parameters_[{affine.scale, affine.zero_point, stored}];
  if (names.first.empty()) {
    names = {model_.scalar(DType::kFloat32, affine.scale, "scale"),
             model_.scalar(stored, affine.zero_point, "zero_point")};
  }
  return names;
}

Model Exporter::finish() && {
  std::vector<Name> results;
  for (const Port& output : graph_.outputs) {
    model_.set_stem(output.name);
    results.push_back(read(output.value));
  }
  return std::move(model_).finish(results);
}

}  // namespace edgewise::onnx
