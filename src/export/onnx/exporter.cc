#include "export/onnx/exporter.h"

namespace edgewise::onnx {
namespace {

Name add_slice(ModelBuilder& m, const Name& x, const Shape& from, const Move& move) {
  Ints starts, ends, axes, steps;
  for (const int64_t axis : all_axes(from.size())) {
    if (move.shape[axis] == from[axis] && move.steps[axis] == 1) continue;
    const int64_t end = move.starts[axis] + move.shape[axis] * move.steps[axis];
    starts.push_back(move.starts[axis]);
    ends.push_back(end < 0 ? INT64_MIN : std::min<int64_t>(end, from[axis]));
    axes.push_back(axis);
    steps.push_back(move.steps[axis]);
  }
  return m.add("Slice", {x, m.list(starts, "starts"), m.list(ends, "ends"), m.list(axes, "axes"),
                         m.list(steps, "steps")});
}

/// `from` is the shape of `x`.
Name add_move(ModelBuilder& m, const Name& x, const Shape& from, const Move& move) {
  using enum Move::Kind;
  if (move.kind == kSlice) return add_slice(m, x, from, move);
  if (move.kind == kTranspose) return m.add("Transpose", {x}, {{"perm", to_ints(move.order)}});
  return m.add(move.kind == kExpand ? "Expand" : "Reshape",
               {x, m.list(to_ints(move.shape), "shape")});
}

/// The integers that a Quantization is stored as.
const QuantizedType& storage_for(const Quantization& quantization, bool prefers_signed) {
  const auto [low, high] = std::ranges::minmax(quantization.zero_points);
  const bool is_signed = quantization.bits == 32 || low < 0 || (high == 0 && prefers_signed);
  for (const QuantizedType& type : kQuantizedTypes) {
    if (type.bits == quantization.bits && (type.lowest < 0) == is_signed) return type;
  }
  fail<UnsupportedError>("ONNX has no {}-bit type", quantization.bits);
}

Tensor round_to_integers(const Tensor& real, const Quantization& quantization, size_t axis,
                         const QuantizedType& storage) {
  require<UnsupportedError>(real.dtype() == DType::kFloat32,
                            "only float32 constants can be quantized");
  const Tensor dense = real.dense();
  const float* values = dense.data<float>();
  Tensor result({storage.dtype, real.shape()});
  const TensorRef stored = result.ref();
  const int64_t count = real.count(), channels = std::ssize(quantization.scales);
  const int64_t run = channels == 1 ? Size(count) : element_count(real.shape().from(axis + 1));
  for (int64_t first = 0; first < count; first += run) {
    const int64_t channel = first / run % channels;
    const double scale = static_cast<float>(quantization.scales[channel]);
    const auto zero_point = static_cast<double>(quantization.zero_points[channel]);
    for (int64_t i = first; i < first + run; ++i) {
      stored.set(i, storage.saturate(std::rint(values[i] / scale) + zero_point));
    }
  }
  return result;
}

}  // namespace

std::vector<Declaration> declare(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<Declaration> declarations;
  for (const Port& port : ports) {
    const TensorType& type = graph.type(port.value);
    declarations.push_back({port.name, static_cast<int64_t>(type.dtype), type.shape});
  }
  return declarations;
}

Exporter::Exporter(const Graph& graph, const Dialect& dialect)
    : graph_(graph),
      dialect_(dialect),
      model_(declare(graph, graph.inputs), declare(graph, graph.outputs)) {
  for (const Port& input : graph.inputs) {
    define(input.value, input.name, Frame::of(graph.shape(input.value)));
  }
}

const Form* Exporter::form(const edgewise::Node& node) const {
  const auto found = dialect_.forms.find(node.outputs[0]);
  return found == dialect_.forms.end() ? nullptr : &found->second;
}

void Exporter::define(ValueId x, Name name, Frame frame) {
  held_[x] = {std::move(name), std::move(frame), graph_.type(x).dtype, std::nullopt};
}

void Exporter::define_dequantized(ValueId y, ValueId x, const Affine& affine) {
  held_[y] = held(x);
  held_[y].affine = affine;
}

Exporter::Held Exporter::held(ValueId x) {
  if (const Tensor* tensor = graph_.constant(x); !held_.contains(x)) {
    const std::optional<Quantization>& q = graph_.values[x].quantization;
    const Name name =
        q ? write_quantized(*tensor, *q, q->axis, "constant") : write_constant(*tensor);
    define(x, name, Frame::of(tensor->shape()));
  }
  return held_.at(x);
}

Exporter::Held Exporter::viewed(ValueId x, const Layout& view) {
  Held result = held(x);
  if (const std::optional<Layout> merged = result.frame.layout.through(view)) {
    result.frame.layout = *merged;
  } else {
    const TensorType& type = graph_.type(x);
    const Shape shape = type.rank() <= dialect_.max_rank ? type.shape : Shape{type.count()};
    result.name = write_view(result, shape);
    result.frame = {shape, view};
  }
  return result;
}

Name Exporter::write_view(const Held& held, const Shape& shape, bool as_image) {
  const Layout& view = held.frame.layout;
  Name& name =
      views_[{held.name, to_ints(shape), to_ints(flatten_modes(view)), view.offset(), as_image}];
  if (!name.empty()) return name;
  name = held.name;
  Shape from = held.frame.shape;
  if (const auto route = find_route(held.frame, shape, as_image, dialect_.max_rank)) {
    for (const Move& move : route->written) {
      name = write_move(held, name, std::exchange(from, move.shape), move);
    }
    return name;
  }
  if (from.size() != 1) {
    name = write_move(held, name, from, {Move::Kind::kReshape, {element_count(from)}});
  }
  const Name flat = dialect_.is_npu ? write_dequantized(held, name) : name;
  Ints indices(view.count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = view.at(i);
  const Name table = model_.constant(Tensor::of_ints(shape, indices), "indices");
  return name = write_requantized(held, model_.add("Gather", {flat, table}));
}

Name Exporter::write_move(const Held& held, const Name& x, const Shape& from, const Move& move) {
  Ints settings;
  for (const Dims& dims : {Dims(move.shape), move.order, move.starts, move.steps}) {
    settings.insert(settings.end(), dims.begin(), dims.end());
  }
  Name& name = moves_[{x, move.kind, settings}];
  if (!name.empty()) return name;
  const Name operand = dialect_.is_npu ? write_dequantized(held, x) : x;
  return name = write_requantized(held, add_move(model_, operand, from, move));
}

Name Exporter::write_requantized(const Held& held, const Name& real) {
  if (!held.affine || !dialect_.is_npu) return real;
  const auto [scale, zero_point] = parameters(*held.affine, held.dtype);
  return model_.add("QuantizeLinear", {real, scale, zero_point});
}

Name Exporter::read(ValueId x, const Shape& shape, const Layout& view, bool as_image) {
  if (const Tensor* constant = graph_.constant(x)) {
    const std::optional<Quantization>& quantization = graph_.values[x].quantization;
    if (!quantization) return write_constant(constant->view(shape, view));
    if (quantization->scales.size() == 1) {
      return write_quantized(constant->view(shape, view), *quantization, 0, "constant");
    }
  }
  const Held source = viewed(x, view);
  return write_dequantized(source, write_view(source, shape, as_image));
}

Name Exporter::write_dequantized(const Held& held, const Name& stored) {
  if (!held.affine) return stored;
  const auto [scale, zero_point] = parameters(*held.affine, held.dtype);
  Name& real = dequantized_[{stored, scale}];
  if (real.empty()) real = model_.add("DequantizeLinear", {stored, scale, zero_point});
  return real;
}

Name Exporter::read(ValueId x, const Need& need) {
  const Tensor* constant = graph_.constant(x);
  if (need.broadcasts && constant != nullptr && constant->uniform_value()) return read(x, {}, {});
  const Frame view = need.view_of(constant != nullptr ? constant->layout() : frame(x)->layout);
  return read(x, view.shape, view.layout, view.is_image);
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
  return write_view({read_per_channel(x, filters, "weight"), {filters, view}, DType::kFloat32},
                    shape);
}

/// Only what is stored goes into the file, and an Expand repeats it.
Name Exporter::write_constant(const Tensor& tensor) {
  if (!tensor.layout().repeats()) return model_.constant(tensor, "constant");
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
  const Name stored =
      model_.constant(tensor.view({stored_count}, Layout(first_of_each)), "constant");
  return write_view({stored, {{stored_count}, Layout(repeated)}, tensor.dtype()}, tensor.shape());
}

Name Exporter::write_quantized(const Tensor& real, const Quantization& quantization, size_t axis,
                               std::string_view role) {
  const int64_t channels = std::ssize(quantization.scales);
  require(std::ssize(quantization.zero_points) == channels &&
              (channels == 1 || (axis < real.shape().size() && real.shape()[axis] == channels)),
          "the {} has {} scales, which do not fit its shape", role, channels);
  const QuantizedType& storage = storage_for(quantization, !dialect_.is_npu || role != "constant");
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
      {model_.constant(round_to_integers(real, quantization, axis, storage), role, storage.code),
       model_.constant(scales, fmt::format("{}_scale", role)),
       model_.constant(zero_points, fmt::format("{}_zero_point", role), storage.code)},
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
  Names results;
  for (const Port& output : graph_.outputs) {
    model_.set_stem(output.name);
    results.push_back(read(output.value));
  }
  return std::move(model_).finish(results);
}

}  // namespace edgewise::onnx
