#include "export/onnx/export.h"

#include "export/onnx/exporter.h"
#include "ops/index.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/rows.h"

namespace edgewise::onnx {
namespace {

using Primitive = edgewise::Node;

/// The matrix keeps the shape that holds it, if that saves a Reshape.
Form rowwise_form(const Exporter& e, const Primitive& node) {
  const Shape& matrix = e.graph().shape(node.inputs[0]);
  const auto along_axes_from = [&](size_t first, const Shape& shape) {
    Shape result = shape;
    if (e.graph().shape(node.outputs[0]) != matrix)
      std::fill(result.begin() + first, result.end(), 1);
    return Form{{Frame::of(shape)}, Frame::of(result), Dims(all_axes(shape.size()).from(first))};
  };
  const Frame* frame = e.frame(node.inputs[0]);
  if (frame != nullptr && frame->is_whole() && frame->layout.is_identity()) {
    for (size_t first = frame->shape.size(); first-- > 0;) {
      if (element_count(frame->shape.from(first)) == matrix[1]) {
        return along_axes_from(first, frame->shape);
      }
      if (node.op.as<ops::Reduce>() == nullptr) break;
    }
  }
  return along_axes_from(1, matrix);
}

void write_rowwise(Exporter& e, const Primitive& node, const Form& form) {
  ModelBuilder& m = e.model();
  const Shape& shape = form.inputs[0].shape;
  std::vector<Name> inputs = {e.read(node.inputs[0], form.inputs[0])};
  std::string_view op = node.op.name();
  Attributes attributes;
  if (node.op == Op::kReduceMean && form.axes == Dims{2, 3} && shape.size() == 4) {
    op = "GlobalAveragePool";
  } else if (node.op.as<ops::Reduce>() != nullptr) {
    if (e.graph().type(node.inputs[0]).dtype == DType::kBool) m.need_opset(20);
    inputs.push_back(m.list(form.axes, "axes"));
  } else if (node.op == Op::kLayerNorm) {
    op = "LayerNormalization";
    inputs.push_back(e.read_per_channel(node.inputs[1], {shape.back()}, "weight"));
    inputs.push_back(e.read_per_channel(node.inputs[2], {shape.back()}, "bias"));
    attributes.set("epsilon", node.op.get<ops::LayerNorm>().epsilon);
  } else if (const auto* arg = node.op.as<ops::ArgReduce>()) {
    attributes = {{"axis", int64_t{-1}}, {"select_last_index", int64_t{arg->last}}};
  }
  e.define(node.outputs[0], m.add_main(op, inputs, attributes), form.output);
}

Name write_pool(ModelBuilder& m, const Primitive& node, Name x, const Shape& from) {
  const auto& pool = node.op.get<ops::Pool>();
  Window window = pool.window();
  const Shape to = windowed_shape(from, from[1], window, pool.ceil_mode);
  for (size_t axis = 2; axis < from.size() && pool.ceil_mode; ++axis) {
    // Older shape rules count a last window that starts beyond the input.
    const Slide& slide = window[axis - 2];
    const int64_t room = from[axis] + slide.pad_before + slide.pad_after - slide.reach();
    if (to[axis] != ceil_div(room, slide.stride) + 1) m.need_opset(22);
  }
  Attributes attributes = {{"kernel_shape", pool.kernel_shape},
                           {"ceil_mode", int64_t{pool.ceil_mode}}};
  const bool averages = node.op == Op::kAveragePool;
  if (averages) attributes.set("count_include_pad", int64_t{pool.counts_pads});

  // ONNX Runtime refuses pads as wide as the window, which a folded Pad may have left.
  const auto is_wide = [](const Slide& s) { return std::max(s.pad_before, s.pad_after) >= s.size; };
  if (averages && pool.counts_pads && std::ranges::any_of(window, is_wide)) {
    x = m.add("Pad", {x, m.list(take_pads(window), "pads")});
  }

  const Geometry geometry = Geometry::of(window);
  attributes.set("strides", geometry.strides);
  attributes.set("pads", geometry.pads);
  if (std::ranges::any_of(window, [](const Slide& slide) { return slide.dilation != 1; })) {
    attributes.set("dilations", geometry.dilations);
    if (averages) m.need_opset(19);
  }
  return m.add_main(node.op.name(), {x}, attributes);
}

Name write_resize(ModelBuilder& m, const Primitive& node, const Name& x, const Shape& from) {
  const auto& resize = node.op.get<ops::Resize>();
  const Attributes all = node.op.attributes();
  Attributes attributes;
  for (const char* name : {"mode", "coordinate_transformation_mode", "nearest_mode",
                           "cubic_coeff_a", "exclude_outside"}) {
    if (all.has(name)) attributes.set(name, all.entries().at(name));
  }
  if (attributes.text("coordinate_transformation_mode", "") == "half_pixel_symmetric") {
    m.need_opset(19);
  }

  const Ints& to = resize.shape;
  const Floats& given = resize.scales;
  const std::vector<float> scales(given.begin(), given.end());
  bool sizes_fit = true, scales_fit = true;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const auto size = static_cast<float>(from[axis]);
    sizes_fit = sizes_fit && scales[axis] == static_cast<float>(to[axis]) / size;
    scales_fit = scales_fit && static_cast<int64_t>(size * scales[axis]) == to[axis];
  }
  if (sizes_fit) return m.add_main("Resize", {x, "", "", m.list(to, "sizes")}, attributes);
  require(scales_fit, "a keep_aspect_ratio_policy that rounds the size up cannot be exported");
  const Name factors = m.constant(Tensor::of_floats({std::ssize(scales)}, scales), "scales");
  return m.add_main("Resize", {x, "", factors}, attributes);
}

/// Each tensor has its own shape.
Form plain_form(const Exporter& e, const Primitive& node) {
  const bool slides = node.op.as<ops::Pool>() != nullptr || node.op == Op::kResize;
  const auto frame_of = [&](ValueId x) {
    return slides && e.graph().type(x).rank() > 2 ? e.image_frame(x)
                                                  : Frame::of(e.graph().shape(x));
  };
  Form form{{}, frame_of(node.outputs[0]), all_axes(e.graph().type(node.outputs[0]).rank())};
  form.inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) form.inputs.push_back(frame_of(input));
  return form;
}

Name write_plain(Exporter& e, const Primitive& node, const Form& form) {
  ModelBuilder& m = e.model();
  std::vector<Name> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = e.read(node.inputs[i], form.inputs[i]);
  const Shape& from = e.graph().shape(node.inputs[0]);
  if (node.op == Op::kMaxPool || node.op == Op::kAveragePool)
    return write_pool(m, node, inputs[0], from);
  if (node.op == Op::kResize) return write_resize(m, node, inputs[0], from);
  if (node.op == Op::kPad) {
    Ints pads;
    for (const size_t side : {size_t{0}, from.size()}) {
      for (const int64_t axis : form.axes)
        pads.push_back(node.op.get<ops::Pad>().pads[side + axis]);
    }
    return m.add_main("Pad", {inputs[0], m.list(pads, "pads"), inputs[1]});
  }
  if (node.op == Op::kConcat || node.op == Op::kGather) {
    const int64_t axis = node.op.attributes().integer("axis");
    return m.add_main(
        node.op.name(), inputs,
        {{"axis", node.op == Op::kConcat ? inverse_permutation(form.axes)[axis] : axis}});
  }
  require(node.op == Op::kScatterND,
          "Edgewise runs it, but cannot write it as ONNX; cut the model in front of it");
  return m.add_main(node.op.name(), inputs);
}

void write_node(Exporter& e, const Primitive& node) {
  require(!node.op.has(kQuantized), "it is an integer step already; start from the float model");
  const ValueId x = node.inputs[0], y = node.outputs[0];
  const Frame plain = Frame::of(e.graph().shape(y));
  if (node.op == Op::kView) return e.define_view(y, x, view_of(node.op));
  if (node.op == Op::kCopy) return e.define_view(y, x, plain.layout);
  if (node.op == Op::kDequantize)
    return e.define_dequantized(y, x, node.op.get<ops::Dequantize>().affine);
  if (export_product(e, node) || export_elementwise(e, node)) return;
  const Form* given = e.form(node);
  if (node.op.has(kRowwise)) {
    return write_rowwise(e, node, given != nullptr ? *given : rowwise_form(e, node));
  }
  const Form form = given != nullptr ? *given : plain_form(e, node);
  e.define(y, write_plain(e, node, form), form.output);
}

}  // namespace

std::string export_model(const Graph& graph) { return write_model(to_model(graph, {})); }

Model to_model(const Graph& graph, const Dialect& dialect) {
  Exporter exporter(graph, dialect);
  for (const Primitive& node : graph.nodes) {
    const std::string name(node.name());
    exporter.model().set_stem(name);
    in_context(fmt::format("cannot export node '{}' ({})", name, node.op.name()),
               [&] { write_node(exporter, node); });
  }
  return std::move(exporter).finish();
}

}  // namespace edgewise::onnx
