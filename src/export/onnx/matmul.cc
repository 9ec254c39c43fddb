// Linear, the convolutions, MatMul and Attention.
#include <cmath>

#include "export/onnx/exporter.h"
#include "ops/convolution.h"
#include "ops/matmul.h"

namespace edgewise::onnx {
namespace {

using Primitive = edgewise::Node;
using namespace weighted;

/// [channels, inputs, taps...], as Conv and Gemm take weights.
Shape filter_shape(const Shape& weights) {
  Shape shape = {weights[0] * weights[1]};
  shape.append(weights.from(2));
  return shape;
}

/// Adds the product of `x` and `weights`, and what follows it. The result is held in `frame`.
void write_weighted(Exporter& e, const Primitive& node, std::string_view op, const Name& x,
                    const Name& weights, const Attributes& attributes, const Frame& frame) {
  ModelBuilder& m = e.model();
  std::vector<Name> inputs = {x, weights};
  const ValueId bias = node.inputs[kBias];
  const Tensor* known_bias = e.graph().constant(bias);
  if (known_bias == nullptr || known_bias->uniform_value() != 0) {
    inputs.push_back(e.read_per_channel(bias, e.graph().shape(bias), "bias"));
  }
  Name y = m.add_main(op, inputs, attributes);
  if (node.inputs.size() > kResidual) {
    y = m.add("Add", {y, e.read_to_broadcast(node.inputs[kResidual], frame)});
  }
  e.define(node.outputs[0], add_fused_activation(e, node, y), frame);
}

void write_conv(Exporter& e, const Primitive& node) {
  const ValueId weights = node.inputs[kWeights];
  const Shape& w = e.graph().shape(weights);
  Window slides = window(node.op, w);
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
  const Name x = e.read(node.inputs[kInput], e.image_frame(node.inputs[kInput]));
  write_weighted(e, node, node.op.name(), x,
                 transposed ? e.read_transposed_weights(weights)
                            : e.read_per_channel(weights, filter_shape(w), "weight"),
                 attributes, e.image_frame(node.outputs[0]));
}

/// A Linear's input as an image that a 1x1 convolution slides over.
struct Image {
  Shape shape;
  int64_t stride;
  Shape output;
};

/// Matches a matrix whose rows are pixels of the [batch, channels, spatial...] tensor that holds
/// it.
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
  const ValueId weights = node.inputs[kWeights];
  const Ints kernel_shape(frame.shape.size() - 2, 1);
  Shape filters = filter_shape(e.graph().shape(weights));
  filters.append(kernel_shape);
  const Name w = e.read_per_channel(weights, filters, "weight");
  if (kernel_shape.empty()) {
    return write_weighted(e, node, "Gemm", x, w, {{"transB", int64_t{1}}}, frame);
  }
  write_weighted(e, node, "Conv", x, w,
                 {{"kernel_shape", kernel_shape}, {"strides", Ints(kernel_shape.size(), stride)}},
                 frame);
}

void write_linear(Exporter& e, const Primitive& node) {
  const ValueId x = node.inputs[kInput];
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
  const Name input = image->stride == 1 ? e.read(x, as_rows(image->shape)) : e.read_holder(x);
  write_linear(e, node, input, as_rows(image->output), image->stride);
}

void write_matmul(Exporter& e, const Primitive& node) {
  const auto plain = [&](ValueId x) { return Frame::of(e.graph().shape(x)); };
  const Form* given = e.form(node);
  const Form form = given != nullptr ? *given
                                     : Form{{plain(node.inputs[0]), plain(node.inputs[1])},
                                            plain(node.outputs[0])};
  const Name a = e.read(node.inputs[0], form.inputs[0]), b = e.read(node.inputs[1], form.inputs[1]);
  e.define(node.outputs[0], e.model().add_main("MatMul", {a, b}), form.output);
}

Name write_attention(Exporter& e, const Primitive& node) {
  using namespace attention;
  const auto& op = node.op.get<ops::Attention>();
  ModelBuilder& m = e.model();
  const TensorType& queries = e.graph().type(node.inputs[kQueries]);
  const Shape& keys = e.graph().shape(node.inputs[kKeys]);
  const Dims swap = {0, 2, 1};
  Name scores = m.add_main(
      "MatMul", {e.read(node.inputs[kQueries]),
                 e.read(node.inputs[kKeys], permuted(keys, swap), Layout::transpose(keys, swap))});
  if (const double scale = op.scale; scale != 1) {
    scores = m.add("Mul", {scores, m.scalar(queries.dtype, scale, "scale")});
  }
  const auto number = [&](double value, std::string_view name) {
    return m.scalar(queries.dtype, value, name);
  };
  std::optional<Name> blind;
  if (node.inputs.size() > kMask) {
    const Frame frame = Frame::of(e.graph().shape(node.inputs[kMask]));
    const Name mask = e.read_to_broadcast(node.inputs[kMask], frame);
    scores = m.add("Add", {scores, mask});
    if (op.fill) {
      const Name hidden = m.add("Equal", {mask, number(-HUGE_VAL, "hidden")});
      scores = m.add("Where", {hidden, number(*op.fill, "fill"), scores});
    } else if (op.cutoff) {
      const Name cutoff = number(*op.cutoff, "cutoff");
      scores = m.add("Where", {m.add("LessOrEqual", {mask, cutoff}), mask, scores});
    }
    if (op.zero_blind) {
      const Name highest = m.add("ReduceMax", {mask, m.list(Ints{-1}, "axes")});
      blind = m.add("Equal", {highest, number(-HUGE_VAL, "hidden")});
    }
  }
  Name weights = m.add("Softmax", {scores});
  if (op.zero_nan) blind = m.add("IsNaN", {weights});
  if (blind) weights = m.add("Where", {*blind, number(0, "zero"), weights});
  return m.add("MatMul", {weights, e.read(node.inputs[kValues])});
}

}  // namespace

bool export_product(Exporter& e, const Primitive& node) {
  const Frame plain = Frame::of(e.graph().shape(node.outputs[0]));
  if (node.op == Op::kLinear) {
    write_linear(e, node);
  } else if (node.op.as<ops::Convolution>() != nullptr) {
    write_conv(e, node);
  } else if (node.op == Op::kMatMul) {
    write_matmul(e, node);
  } else if (node.op == Op::kAttention) {
    e.define(node.outputs[0], write_attention(e, node), plain);
  } else {
    return false;
  }
  return true;
}

}  // namespace edgewise::onnx
