// Convolutions, pools and Resize, whose tensors are [batch, channels, spatial...].
#include "export/ane/form.h"

#include "ops/pool.h"
#include "ops/resize.h"

namespace edgewise::ane {
namespace {

/// The engine's images have at least two spatial axes.
Shape as_image(Shape shape) {
  while (shape.size() < 4) shape.insert(2, 1);
  return shape;
}

Window as_image(Window window) {
  while (window.size() < 2) window.insert(0, {});
  return window;
}

Ints each(const Window& window, int64_t Slide::*member) {
  Ints values;
  values.reserve(window.size());
  for (const Slide& slide : window) values.push_back(slide.*member);
  return values;
}

Settings slide_settings(const Window& window) {
  Ints pads;
  for (const Slide& slide : window) pads.insert(pads.end(), {slide.pad_before, slide.pad_after});
  return {{"strides", each(window, &Slide::stride)}, {"pad_type", "custom"}, {"pad", pads}};
}

Form conv_form(const Site& site) {
  const Node& node = site.node;
  const bool transposed = node.op == Op::kConvTranspose;
  const Shape& w = site.input(weighted::kWeights);
  Window window = as_image(weighted::window(node.op, w));

  // MIL's filters are [outputs, inputs of a group, taps...], or the reverse if transposed.
  Shape filters = {w[0] * w[transposed ? 2 : 1], w[transposed ? 1 : 2]};
  filters.append(each(window, &Slide::size));
  const Frame weights{filters, Layout::ordered({w[0], w[1], w[2], element_count(w.from(3))},
                                               transposed ? Dims{0, 2, 1, 3} : all_axes(4))};
  // A negative pad of a transposed convolution adds outputs that no input reaches.
  Ints grow(4, 0);
  for (Slide& slide : window) {
    for (Size* pad : {&slide.pad_before, &slide.pad_after}) {
      grow.push_back(std::max<int64_t>(-*pad, 0));
      *pad += grow.back();
    }
  }
  return layer_form(node, mil_name(node.op.kind()), window_settings(window, w[0]),
                    Frame::of(as_image(site.input(0))), weights, Frame::of(as_image(site.output())),
                    1, grow);
}

Var write_pool(Mil& mil, const Node& node, Var image, const Shape& x, const Shape& y) {
  const auto& pool = node.op.get<ops::Pool>();
  // MIL's own ceil_mode takes only some pads, so the last window gets the padding that it needs.
  Window window = pool.window();
  bool overhangs = false;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    Slide& slide = window[axis];
    const int64_t needed = slide.source(y[axis + 2] - 1, slide.size - 1) + 1 - x[axis + 2];
    overhangs = overhangs || needed > slide.pad_after;
    if (pool.ceil_mode) slide.pad_after = std::max<int64_t>(needed, 0);
  }
  window = as_image(window);
  Settings settings = slide_settings(window);
  settings.insert({{"kernel_sizes", each(window, &Slide::size)}, {"ceil_mode", false}});
  const TensorType result{DType::kFloat16, as_image(y)};
  if (node.op == Op::kMaxPool) return mil.add("max_pool", {{"x", image}}, settings, result);

  const bool counts_pads =
      pool.counts_pads && std::ranges::any_of(pool.window(), &Slide::is_padded);
  settings["exclude_padding_from_average"] = !counts_pads || overhangs;
  const Var averages = mil.add("avg_pool", {{"x", image}}, settings, result);
  if (!counts_pads || !overhangs) return averages;
  // MIL counts all padding or none, and the taps that ceil_mode adds must not count. The average
  // of ones is the share of the counted taps that are no padding.
  Shape plane = x;
  plane[0] = plane[1] = 1;
  const Tensor shares =
      node.op.evaluate(std::array{Tensor::filled({DType::kFloat32, plane}, 1)})[0];
  return mil.binary("mul", averages, mil.reshape(mil.constant(shares), as_image(shares.shape())));
}

/// One matmul with a matrix of taps for each axis that changes. That says every mode exactly, and
/// needs no resampling unit, which older engines lack.
Var write_resize(Mil& mil, const Node& node, Var x, Shape shape, const Shape& to) {
  const auto& resize = node.op.get<ops::Resize>();
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t from = shape[axis];
    if (from == to[axis] && resize.scales[axis] == 1) continue;
    const Tensor matrix({DType::kFloat32, {to[axis], from}});
    for (int64_t i = 0; i < to[axis]; ++i) {
      for (const Tap& tap : resize.taps(axis, i, from)) {
        matrix.data<float>()[i * from + tap.index] += static_cast<float>(tap.weight);
      }
    }
    const Var taps = mil.constant(matrix);
    if (axis + 1 == shape.size()) {
      x = mil.matmul(shape.size() == 1 ? mil.reshape(x, {1, from}) : x, taps, false, true);
    } else {
      if (axis + 2 < shape.size() || mil.shape(x) != shape) {
        x = mil.reshape(x, around_axis(shape, axis));
      }
      x = mil.matmul(taps, x);
    }
    shape[axis] = to[axis];
  }
  return mil.reshape(x, plain_frame(to).shape);
}

}  // namespace

Form layer_form(const Node& node, std::string_view type, const Settings& settings, const Frame& x,
                const Frame& weights, const Frame& y, size_t axis, const Ints& grow) {
  using namespace weighted;
  Shape biases(y.shape.size(), 1), sums = y.shape;
  biases[axis] = y.shape[axis];
  for (size_t i = 0; i < grow.size(); ++i) sums[i / 2] -= grow[i];
  std::vector<Need> needs = {{x}, {weights}, {Frame::of(biases)}, {y, true}};
  needs.resize(node.inputs.size());
  const auto write = [=, &node, grows = sums != y.shape](Mil& mil, Vars inputs) {
    const Var bias = inputs[kBias];
    const bool takes_bias = mil.known(bias) && !grows;
    std::vector<coreml::Operand> operands = {{"x", inputs[kInput]}, {"weight", inputs[kWeights]}};
    if (takes_bias) operands.push_back({"bias", mil.reshape(bias, {mil.type(bias).count()})});
    Var result = mil.pad(mil.add(type, operands, settings, {DType::kFloat16, sums}), grow, 0);
    if (!takes_bias) result = mil.binary("add", result, bias);
    if (inputs.size() > kResidual) result = mil.binary("add", result, inputs[kResidual]);
    return mil.activate(result, node.op.activation());
  };
  return {needs, y, write};
}

Settings window_settings(const Window& window, int64_t groups) {
  Settings settings = slide_settings(window);
  settings.insert({{"dilations", each(window, &Slide::dilation)}, {"groups", groups}});
  return settings;
}

Forms window_forms(const Site& site) {
  const Node& node = site.node;
  const Shape &x = site.input(0), &y = site.output();
  if (node.op.is(Op::kConv, Op::kConvTranspose)) return {conv_form(site)};
  if (node.op.is(Op::kMaxPool, Op::kAveragePool)) {
    return {{{{plain_frame(as_image(x))}}, plain_frame(as_image(y)), [&](Mil& mil, Vars inputs) {
               return write_pool(mil, node, inputs[0], x, y);
             }}};
  }
  if (node.op != Op::kResize) return {};
  // The last axis must stay one of its own.
  const Shape rows = x.size() > coreml::kMaxProgramRank
                         ? Shape{element_count(x.before(x.size() - 1)), x.back()}
                         : x;
  return {{{{plain_frame(rows)}}, plain_frame(y), [&](Mil& mil, Vars inputs) {
             return write_resize(mil, node, inputs[0], x, y);
           }}};
}

}  // namespace edgewise::ane
