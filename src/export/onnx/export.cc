#include "export/onnx/export.h"

#include "export/onnx/exporter.h"
#include "legalize/decompose.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/rows.h"
#include "passes/pipeline.h"

namespace edgewise::onnx {
namespace {

using Primitive = edgewise::Node;

bool is_gelu(const Activation& f) { return f.kind == Op::kGelu || f.kind == Op::kGeluTanh; }

/// The ONNX operator that has the name and the meaning of `op`. Throws if there is none.
std::string_view namesake(const Op& op) {
  require<UnsupportedError>(
      op.is(Op::kAbs, Op::kAcos, Op::kAcosh, Op::kAdd, Op::kArgMax, Op::kArgMin, Op::kAsin,
            Op::kAsinh, Op::kAtan, Op::kAtanh, Op::kBitwiseAnd, Op::kBitwiseOr, Op::kBitwiseXor,
            Op::kCeil, Op::kCos, Op::kCosh, Op::kDiv, Op::kElu, Op::kEqual, Op::kErf, Op::kExp,
            Op::kFloor, Op::kGather, Op::kHardSwish, Op::kLeakyRelu, Op::kLess, Op::kLessOrEqual,
            Op::kLog, Op::kLogSoftmax, Op::kMatMul, Op::kMax, Op::kMin, Op::kMish, Op::kMod,
            Op::kMul, Op::kPow, Op::kPRelu, Op::kReciprocal, Op::kReduceMax, Op::kReduceMean,
            Op::kReduceMin, Op::kReduceProd, Op::kReduceSum, Op::kRound, Op::kScatterND,
            Op::kSigmoid, Op::kSign, Op::kSin, Op::kSinh, Op::kSoftmax, Op::kSoftplus,
            Op::kSoftsign, Op::kSqrt, Op::kSub, Op::kTan, Op::kTanh, Op::kWhere),
      "Edgewise runs it, but cannot write it as ONNX; cut the model in front of it");
  return op.name();
}

Name write_activation(ModelBuilder& m, const Activation& f, const Name& x, DType dtype) {
  const auto number = [&](double value) { return m.scalar(dtype, value, "number"); };
  if (f.is_relu()) return m.add_main("Relu", {x});
  if (f.kind == Op::kClip) return m.add_main("Clip", {x, number(f.alpha), number(f.beta)});
  if (f.kind == Op::kHardSigmoid) return m.add_main("HardSigmoid", {x}, Op(f).attributes());
  if (f.kind == Op::kElu && f.beta != 1) {
    return m.add_main("Selu", {x}, {{"alpha", f.alpha}, {"gamma", f.beta}});
  }
  if (Op(f).is(Op::kElu, Op::kLeakyRelu)) return m.add_main(namesake(f), {x}, {{"alpha", f.alpha}});
  if (!is_gelu(f)) return m.add_main(namesake(f), {x});
  m.need_opset(20);
  return m.add_main("Gelu", {x}, {{"approximate", f.kind == Op::kGelu ? "none" : "tanh"}});
}

Name write_elementwise(Exporter& e, const Primitive& node, const Names& inputs) {
  ModelBuilder& m = e.model();
  const Op& op = node.op;
  const DType dtype = e.graph().type(node.outputs[0]).dtype;
  if (const auto* f = op.as<Activation>()) return write_activation(m, *f, inputs[0], dtype);
  if (const auto* quantize = op.as<ops::Quantize>()) {
    const auto [scale, zero_point] = e.parameters(quantize->affine, dtype);
    return m.add("QuantizeLinear", {inputs[0], scale, zero_point});
  }
  if (op == Op::kBitCast) m.need_opset(26);
  if (op.is(Op::kCast, Op::kBitCast)) return m.add_main(op.name(), inputs, op.attributes());
  if (op == Op::kRem) return m.add_main("Mod", inputs, {{"fmod", int64_t{1}}});
  if (op.is(Op::kShiftLeft, Op::kShiftRight)) {
    return m.add_main("BitShift", inputs, {{"direction", op == Op::kShiftLeft ? "LEFT" : "RIGHT"}});
  }
  if (dtype == DType::kBool && op == Op::kMin) return m.add_main("And", inputs);
  if (dtype == DType::kBool && op == Op::kMax) return m.add_main("Or", inputs);
  if (op == Op::kEqual && e.graph().type(node.inputs[0]).dtype == DType::kBool) {
    // Qualcomm's compiler has no Equal for bools.
    const Tensor* other = e.graph().constant(node.inputs[1]);
    const bool negates = other != nullptr && other->uniform_value() == 0.0;
    return m.add_main("Not", {negates ? inputs[0] : m.add("Xor", inputs)});
  }
  return m.add_main(namesake(op), inputs);
}

/// It works in the frame of its leader: the operand that is computed last, among those that are
/// held whole.
void write_elementwise(Exporter& e, const Primitive& node) {
  std::optional<ValueId> leader;
  const auto time = [&](ValueId x) { return e.graph().values[x].producer; };
  for (const ValueId input : node.inputs) {
    const Frame* held = e.frame(input);
    if (held == nullptr || !held->is_whole()) continue;
    if (!leader || time(input) > time(*leader)) leader = input;
  }
  Frame frame = leader ? *e.frame(*leader) : Frame::of(e.graph().shape(node.outputs[0]));
  if (const Form* form = e.form(node)) frame = form->output;
  Names inputs;
  for (const ValueId input : node.inputs) {
    // Some operand must have the whole shape, and PRelu's first must.
    const bool whole = inputs.empty() && (!leader || node.op == Op::kPRelu);
    inputs.push_back(e.read(input, Need{frame, !whole}));
  }
  e.define(node.outputs[0], write_elementwise(e, node, inputs), frame);
}

/// [channels, inputs, taps...], as Conv and Gemm take weights.
Shape filter_shape(Shape weights) {
  weights[1] *= weights[0];
  return Shape(weights.from(1));
}

/// Adds a Conv, a ConvTranspose or a Gemm. Its result is held in `frame`.
void write_weighted(Exporter& e, const Primitive& node, std::string_view op, Names inputs,
                    const Attributes& attributes, const Frame& frame) {
  const ValueId bias = node.inputs[weighted::kBias];
  const Tensor* known = e.graph().constant(bias);
  if (known == nullptr || known->uniform_value() != 0) {
    inputs.push_back(e.read_per_channel(bias, e.graph().shape(bias), "bias"));
  }
  e.define(node.outputs[0], e.model().add_main(op, inputs, attributes), frame);
}

void write_conv(Exporter& e, const Primitive& node) {
  const ValueId weights = node.inputs[weighted::kWeights];
  const Shape& w = e.graph().shape(weights);
  Window slides = weighted::window(node.op, w);
  Attributes attributes = {{"group", w[0]}, {"kernel_shape", to_ints(w.from(3))}};
  const bool transposed = node.op == Op::kConvTranspose;
  if (transposed) {
    Ints extra;
    for (Slide& slide : slides) {
      extra.push_back(std::max<int64_t>(-slide.pad_after, 0));
      slide.pad_after += extra.back();
    }
    attributes.set("output_padding", extra);
  }
  Geometry::of(slides).fields(Fields::writing(attributes));
  const Name x = e.read(node.inputs[0], Need{e.image_frame(node.inputs[0])});
  const Name filters = transposed ? e.read_transposed_weights(weights)
                                  : e.read_per_channel(weights, filter_shape(w), "weight");
  write_weighted(e, node, node.op.name(), {x, filters}, attributes, e.image_frame(node.outputs[0]));
}

/// A Linear's input as an image that a 1x1 convolution slides over.
struct Image {
  Shape shape;
  int64_t stride;
  Shape output;
};

/// Matches a matrix whose rows are pixels of the [batch, channels, spatial...] tensor holding it.
std::optional<Image> find_image(const Frame* frame, const Shape& matrix) {
  constexpr int64_t kLongestStride = 8;
  if (frame == nullptr || frame->shape.size() < 3 || frame->shape.size() > 5) return std::nullopt;
  const Shape& held = frame->shape;
  const int64_t plane = element_count(held.from(2));
  const std::optional<Layout::Rows> rows = frame->layout.rows(matrix[1]);
  const auto crosses_planes = [&](const Mode& mode) { return mode.stride % plane == 0; };
  if (!rows || frame->layout.offset() % plane != 0 ||
      !std::ranges::all_of(rows->within.modes(), crosses_planes)) {
    return std::nullopt;
  }

  for (int64_t stride = 1; stride <= kLongestStride; ++stride) {
    Image image{held, stride, held};
    image.shape[1] = matrix[1];
    Dims steps = row_major_strides(held);
    for (size_t axis = 2; axis < held.size(); ++axis) {
      image.output[axis] = ceil_div(held[axis], stride);
      steps[axis] *= stride;
    }
    image.output[1] = 1;
    // A stride skips pixels, which only a tensor that is read in place still has.
    const bool in_place = image.shape == held && rows->within == Layout({Mode{held[1], plane}});
    if (rows->starts == Layout::strided(image.output, steps, frame->layout.offset()) &&
        (stride == 1 || in_place)) {
      return image;
    }
  }
  return std::nullopt;
}

/// As a Gemm, or as a convolution if `frame` is that of an image. `x` has been read.
void write_linear(Exporter& e, const Primitive& node, const Name& x, const Frame& frame,
                  int64_t stride = 1) {
  const ValueId weights = node.inputs[weighted::kWeights];
  const Ints kernel_shape(frame.shape.size() - 2, 1);
  Shape filters = filter_shape(e.graph().shape(weights));
  filters.append(kernel_shape);
  const Name w = e.read_per_channel(weights, filters, "weight");
  if (kernel_shape.empty()) {
    return write_weighted(e, node, "Gemm", {x, w}, {{"transB", int64_t{1}}}, frame);
  }
  write_weighted(e, node, "Conv", {x, w},
                 {{"kernel_shape", kernel_shape}, {"strides", Ints(kernel_shape.size(), stride)}},
                 frame);
}

void write_linear(Exporter& e, const Primitive& node) {
  const ValueId x = node.inputs[weighted::kInput];
  if (const Form* form = e.form(node)) {
    return write_linear(e, node, e.read(x, form->inputs[0]), form->output);
  }
  const Shape& y = e.graph().shape(node.outputs[0]);
  std::optional<Image> image = find_image(e.frame(x), e.graph().shape(x));
  if (!image) return write_linear(e, node, e.read(x), Frame::of(y));

  const auto as_rows = [](const Shape& shape) {
    return Frame{shape, Layout::transpose(shape, channels_last_order(shape.size()))};
  };
  image->output[1] = y[1];
  const Name input = image->stride == 1 ? e.read(x, Need{as_rows(image->shape)}) : e.read_holder(x);
  write_linear(e, node, input, as_rows(image->output), image->stride);
}

/// The matrix keeps the shape that holds it, if that saves a Reshape.
Form rowwise_form(const Exporter& e, const Primitive& node) {
  const Shape& matrix = e.graph().shape(node.inputs[0]);
  const bool reduces = e.graph().shape(node.outputs[0]) != matrix;
  const auto along_axes_from = [&](size_t first, const Shape& shape) {
    Shape result = shape;
    if (reduces) std::fill(result.begin() + first, result.end(), 1);
    return Form{{{Frame::of(shape)}}, Frame::of(result), Dims(all_axes(shape.size()).from(first))};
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
  const Shape& shape = form.inputs[0].frame.shape;
  Names inputs = {e.read(node.inputs[0], form.inputs[0])};
  std::string_view op = node.op == Op::kLayerNorm ? "LayerNormalization" : namesake(node.op);
  Attributes attributes;
  if (node.op == Op::kReduceMean && form.axes == Dims{2, 3} && shape.size() == 4) {
    op = "GlobalAveragePool";
  } else if (node.op.as<ops::Reduce>() != nullptr) {
    if (e.graph().type(node.inputs[0]).dtype == DType::kBool) m.need_opset(20);
    inputs.push_back(m.list(form.axes, "axes"));
  } else if (node.op == Op::kLayerNorm) {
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
    x = m.add("Pad", {x, m.list(to_ints(take_pads(window)), "pads")});
  }

  Geometry geometry = Geometry::of(window);
  if (geometry.dilations == Ints(window.size(), 1)) geometry.dilations.clear();
  if (averages && !geometry.dilations.empty()) m.need_opset(19);
  geometry.fields(Fields::writing(attributes));
  return m.add_main(node.op.name(), {x}, attributes);
}

Name write_resize(ModelBuilder& m, const Primitive& node, const Name& x, const Shape& from) {
  const auto& resize = node.op.get<ops::Resize>();
  Attributes attributes;
  for (const Attributes all = node.op.attributes(); const auto& [name, value] : all.entries()) {
    if (name != "shape" && name != "scales") attributes.set(name, value);
  }
  if (resize.transform == ops::Resize::Transform::kHalfPixelSymmetric) m.need_opset(19);

  const Ints to = to_ints(resize.shape);
  const std::vector<float> scales(resize.scales.begin(), resize.scales.end());
  bool sizes_fit = true, scales_fit = true;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const auto size = static_cast<float>(from[axis]);
    sizes_fit = sizes_fit && scales[axis] == static_cast<float>(to[axis]) / size;
    scales_fit = scales_fit && static_cast<int64_t>(size * scales[axis]) == to[axis];
  }
  if (sizes_fit) return m.add_main("Resize", {x, "", "", m.list(to, "sizes")}, attributes);
  require<UnsupportedError>(
      scales_fit, "a keep_aspect_ratio_policy that rounds the size up cannot be exported");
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
  for (const ValueId input : node.inputs) form.inputs.push_back({frame_of(input)});
  return form;
}

Name write_plain(Exporter& e, const Primitive& node, const Form& form) {
  ModelBuilder& m = e.model();
  Names inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = e.read(node.inputs[i], form.inputs[i]);
  const Shape& from = e.graph().shape(node.inputs[0]);
  if (node.op.is(Op::kMaxPool, Op::kAveragePool)) return write_pool(m, node, inputs[0], from);
  if (node.op == Op::kResize) return write_resize(m, node, inputs[0], from);
  if (const auto* pad = node.op.as<ops::Pad>()) {
    Ints pads;
    for (const size_t side : {size_t{0}, from.size()}) {
      for (const int64_t axis : form.axes) pads.push_back(pad->pads[side + axis]);
    }
    return m.add_main("Pad", {inputs[0], m.list(pads, "pads"), inputs[1]});
  }
  if (const auto* concat = node.op.as<ops::Concat>()) {
    return m.add_main("Concat", inputs, {{"axis", inverse_permutation(form.axes)[concat->axis]}});
  }
  return m.add_main(namesake(node.op), inputs, node.op.attributes());
}

void write_node(Exporter& e, const Primitive& node) {
  require<UnsupportedError>(!node.op.has(kQuantized),
                            "it is an integer step already; start from the float model");
  require<SystemError>(!node.op.activation(), "internal error: it is still fused");
  const ValueId x = node.inputs[0], y = node.outputs[0];
  if (node.op == Op::kView) return e.define_view(y, x, view_of(node.op));
  if (node.op == Op::kCopy) return e.define_view(y, x, Frame::of(e.graph().shape(y)).layout);
  if (const auto* op = node.op.as<ops::Dequantize>()) return e.define_dequantized(y, x, op->affine);
  if (node.op == Op::kLinear) return write_linear(e, node);
  if (node.op.as<ops::Convolution>() != nullptr) return write_conv(e, node);
  if (node.op.has(kElementwise)) return write_elementwise(e, node);
  const Form* given = e.form(node);
  if (node.op.has(kRowwise)) {
    return write_rowwise(e, node, given != nullptr ? *given : rowwise_form(e, node));
  }
  const Form form = given != nullptr ? *given : plain_form(e, node);
  e.define(y, write_plain(e, node, form), form.output);
}

/// ONNX has an operator for GELU only since opset 20.
bool onnx_lacks(const Activation& f) { return is_nonstandard_gate(f) || is_gelu(f); }

/// After a broadcast, the parts of a decomposed activation would each read a tensor of their own,
/// and no importer would recognise them.
rules::Result activate_before_broadcast(Rewriter& r, const Primitive& node) {
  const auto* f = node.op.as<Activation>();
  const auto [root, view] = r.viewed(node.inputs[0]);
  if (f == nullptr || !onnx_lacks(*f) || !view.repeats()) return std::nullopt;
  return r.view(r.add(*f, {root}), r.shape(node.inputs[0]), view);
}

Graph decomposed(const Graph& graph) {
  const Graph hoisted = Pass::of("hoist", {activate_before_broadcast}).run(unfuse(graph));
  const std::vector rules = {decompose_attention(), decompose_activations(onnx_lacks)};
  return Pass::of("decompose", rules).run(hoisted);
}

}  // namespace

std::string export_model(const Graph& graph) { return write_model(to_model(graph, {})); }

Model to_model(const Graph& source, const Dialect& dialect) {
  const Graph graph = dialect.is_npu ? source : decomposed(source);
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
