// Operators that slide a window over an image: convolutions, pools and their inverses.
#include "frontend/common.h"
#include "ops/convolution.h"
#include "ops/index.h"
#include "ops/pool.h"

namespace edgewise::onnx {
namespace {

std::string_view auto_pad(const Context& c) {
  if (c.attributes().text("auto_pad", "").empty()) return "NOTSET";
  return c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void share_pads(Slide& slide, Size total, bool more_after) {
  const Size half = total / 2;
  slide.pad_before = more_after ? half : total - half;
  slide.pad_after = total - slide.pad_before;
}

ValueId add_conv(const Context& c, OpKind kind, ValueId weights, const Window& window) {
  const int64_t channels = element_count(c.b.shape(weights).before(2));
  const ValueId bias = c.has(2) ? c.input(2) : c.b.filled({c.dtype(0), {channels}}, 0);
  return add_windowed(c.b, kind, {c.input(0), weights, bias}, window);
}

ValueId lower_conv(const Context& c) {
  const ValueId weights = grouped_weights(c);
  return add_conv(c, Op::kConv, weights, resolved_window(c, Dims(c.shape(1).from(2))));
}

ValueId lower_fused_conv(const Context& c) {
  const bool clips = c.attributes().text("activation", "") == "Clip";
  Floats values;
  Fields::reading(c.attributes())("activation_params", values);
  Attributes parameters;
  if (!values.empty()) parameters.set(clips ? "min" : "alpha", values[0]);
  if (values.size() > 1) parameters.set(clips ? "max" : "beta", values[1]);
  return with_named_activation(c, plus_input(c, lower_conv(c), 3), parameters);
}

ValueId lower_conv_transpose(const Context& c) {
  const ValueId grouped = grouped_weights(c);
  Dims order = all_axes(c.b.type(grouped).rank());
  std::swap(order[1], order[2]);

  Window window = resolved_window(c, Dims(c.shape(1).from(2)), true);
  const Dims extra = c.attributes().dims("output_padding", Dims(window.size(), 0));
  const Dims wanted = c.attributes().dims("output_shape", {});
  require<InvalidModelError>(
      extra.size() == window.size() && (wanted.empty() || wanted.size() >= window.size()),
      "output_padding or output_shape has the wrong length");
  element_count(extra);
  element_count(wanted);
  const std::string_view mode = auto_pad(c);
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const Size size = c.shape(0)[i + 2];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size full = (size - 1) * slide.stride + slide.reach() + extra[i];
      const Size target = wanted.empty() ? min(size * slide.stride, full)
                                         : Size(wanted[wanted.size() - window.size() + i]);
      share_pads(slide, max(full - target, 0), mode == "SAME_UPPER");
      slide.pad_after -= max(target - full, 0);
    }
    slide.pad_after -= extra[i];
  }
  return add_conv(c, Op::kConvTranspose, c.b.transpose(grouped, order), window);
}

Outputs lower_causal_conv(const Context& c) {
  Builder& b = c.b;
  for (const size_t i : {0, 1}) c.expect_rank(i, 3);
  const Shape past = {c.shape(0)[0], c.shape(0)[1], c.shape(1)[2] - 1};
  c.expect_shape(3, past);
  const ValueId x =
      b.concat({c.has(3) ? c.input(3) : b.filled({c.dtype(0), past}, 0), c.input(0)}, 2);
  const ValueId y =
      add_onnx(b, "Conv", {x, c.input(1), c.optional(2)}, {{"group", int64_t{past[1]}}});
  const std::string_view activation = c.choice("activation", {"none", "silu", "swish"});
  return {activation == "none" ? y : b.activate(y, {Op::kSilu, 1}),
          b.slice(x, 2, c.shape(0)[2], past[2])};
}

/// Samples each tap of each pixel, and multiplies those by the weights in a 1x1 convolution.
ValueId lower_deformable_conv(const Context& c) {
  Builder& b = c.b;
  c.expect_rank(1, 3, kMaxRank);
  const Shape kernel(c.shape(1).from(2));
  const Window window = resolved_window(c, kernel);
  const Shape y = windowed_shape(c.shape(0), c.shape(1)[0], window), sizes(y.from(2));
  const int64_t channels = c.shape(0)[1], groups = c.integer("offset_group", 1);
  require(groups > 0 && groups <= channels && channels % groups == 0,
          "{} offset groups do not divide {} channels", groups, channels);
  const int64_t rank = std::ssize(kernel), taps = element_count(kernel);
  const int64_t images = y[0] * groups, pixels = element_count(sizes);

  // Where each tap of each output pixel reads without offsets.
  Dims tap(rank, 0), at(rank, 0);
  const ValueId regular = tabulate(b, {c.dtype(0), {taps, rank, pixels}}, [&](int64_t i) {
    const int64_t axis = i / pixels % rank, position = window[axis].source(at[axis], tap[axis]);
    if (!advance(at, sizes) && axis == rank - 1) advance(tap, kernel);
    return position;
  });
  const ValueId offsets = b.reshape(c.input(2), {images, taps, rank, pixels});
  const ValueId positions = b.elementwise(Op::kAdd, {offsets, regular});
  const ValueId extents =
      b.cast(b.constant(Tensor::of_ints({rank, 1}, to_ints(c.shape(0).from(2)))), c.dtype(0));
  const ValueId doubled = b.with_scalar(Op::kAdd, b.with_scalar(Op::kMul, positions, 2), 1);
  const ValueId grid = b.with_scalar(Op::kSub, b.elementwise(Op::kDiv, {doubled, extents}), 1);
  Shape image = c.shape(0), grid_shape(rank + 2, 1);
  image[0] = grid_shape[0] = images;
  image[1] = channels / groups;
  grid_shape[1] = element_count(Shape{taps, pixels});
  grid_shape.back() = rank;
  ValueId samples = b.add(Op::kGridSample,
                          {b.reshape(c.input(0), image),
                           b.reshape(b.transpose(reversed(b, grid, 2), {0, 1, 3, 2}), grid_shape)});
  samples = b.reshape(samples, {images, image[1], taps, pixels});
  if (c.has(4)) {
    samples = b.elementwise(Op::kMul, {samples, b.reshape(c.input(4), {images, 1, taps, pixels})});
  }
  const ValueId sums =
      add_onnx(b, "Conv",
               {b.reshape(samples, {y[0], channels * taps, pixels}),
                b.reshape(c.input(1), {y[1], c.shape(1)[1] * taps, 1}), c.optional(3)},
               {{"group", c.integer("group", 1)}});
  return b.reshape(sums, y);
}

Window pool_window(const Context& c) {
  return resolved_window(c, c.attributes().dims("kernel_shape"));
}

Outputs lower_pool(const Context& c, OpKind kind) {
  ops::Pool pool{
      .kind = kind, .ceil_mode = c.flag("ceil_mode"), .counts_pads = c.flag("count_include_pad")};
  const ValueId y = add_windowed(c.b, pool, {c.input(0)}, pool_window(c));
  if (kind != Op::kMaxPool || c.node.outputs.size() < 2) return {y};
  pool.kind = Op::kArgMaxPool;
  pool.column_major = c.flag("storage_order");
  return {y, add_windowed(c.b, pool, {c.input(0)}, pool_window(c))};
}

ValueId lower_channels_last_pool(const Context& c) {
  const Dims order = channels_last_order(c.rank(0));
  const ValueId x = c.b.transpose(c.input(0), inverse_permutation(order));
  return c.b.transpose(add_onnx(c.b, "MaxPool", {x}, c.attributes()), order);
}

/// The p-norm of the elements that `sum` adds up.
ValueId lp_norm(const Context& c, const std::function<ValueId(ValueId)>& sum) {
  const auto p = static_cast<double>(c.integer("p", 2));
  require<InvalidModelError>(p >= 1, "p must be at least 1");
  const auto power = [&](ValueId x, double exponent) {
    return add_onnx(c.b, "Pow", {x, c.b.filled({c.dtype(0), {}}, exponent)});
  };
  return power(sum(power(magnitude(c.b, c.input(0)), p)), 1 / p);
}

ValueId lower_lp_pool(const Context& c) {
  // With ceil_mode written as padding, every average has the same divisor.
  Window window = pool_window(c);
  double taps = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const int64_t size = c.shape(0)[i + 2], last = slide.output_size(size, c.flag("ceil_mode")) - 1;
    slide.pad_after = std::max<int64_t>(slide.source(last, slide.size - 1) + 1 - size, 0);
    taps *= static_cast<double>(slide.size);
  }
  return lp_norm(c, [&](ValueId x) {
    const ops::Pool average{.kind = Op::kAveragePool, .counts_pads = true};
    return c.b.with_scalar(Op::kMul, add_windowed(c.b, average, {x}, window), taps);
  });
}

ValueId lower_global_lp_pool(const Context& c) {
  const Dims pixels = axes_from(2, c.rank(0));
  return lp_norm(c, [&](ValueId x) { return reduce(c.b, Op::kReduceSum, x, pixels); });
}

ValueId lower_unpool(const Context& c) {
  Builder& b = c.b;
  const Window window = pool_window(c);
  Shape shape = c.shape(0);
  for (size_t i = 0; i < window.size(); ++i) {
    shape[i + 2] = window[i].transposed_output_size(shape[i + 2]);
  }
  if (c.has(2) && c.known(2).ints() != to_ints(shape)) {
    fail<UnsupportedError>(
        "output_shape is not {}, and ONNX's tests and ONNX Runtime disagree on what the indices "
        "then mean; pad the input of the pool so that its windows cover it",
        to_string(shape));
  }
  const ValueId y =
      b.add(Op::kScatterElements, {b.filled({c.dtype(0), {element_count(shape)}}, 0),
                                   along(b, c.input(1), 0, 1), along(b, c.input(0), 0, 1)});
  return b.reshape(y, shape);
}

ValueId lower_col2im(const Context& c) {
  Builder& b = c.b;
  c.expect_rank(0, 3);
  const Shape kernel(c.known(2).ints());
  const Window window = read_fields<Geometry>(c.attributes()).window(kernel);
  const int64_t taps = element_count(kernel);
  Shape image = {c.shape(0)[0], c.shape(0)[1] / taps};
  image.append(c.known(1).ints());
  const int64_t planes = image[0] * image[1], pixels = element_count(image.from(2));
  Shape blocks = windowed_shape(image, 1, window);
  blocks[0] = 1;
  c.expect_shape(0, {image[0], image[1] * taps, element_count(blocks)});

  // What falls in the padding has the index -1, which is one more pixel at the end.
  const int64_t count = element_count(Shape{taps, c.shape(0)[2]});
  Dims tap(kernel.size(), 0), at(blocks.size(), 0);
  const ValueId places = tabulate(b, {DType::kInt64, {count, 1}}, [&](int64_t) {
    const int64_t pixel = weighted::source_pixel(window, image, at, tap);
    if (!advance(at, blocks)) advance(tap, kernel);
    return pixel;
  });
  const ValueId columns = b.transpose(b.reshape(c.input(0), {planes, count}), {1, 0});
  const ValueId sums = b.add(ops::ScatterND{Op::kAccumulateND, ops::Reduction::kAdd},
                             {b.filled({c.dtype(0), {pixels + 1, planes}}, 0), places, columns});
  return b.reshape(b.transpose(b.slice(sums, 0, 0, pixels), {1, 0}), image);
}

}  // namespace

Window resolved_window(const Context& c, const Dims& kernel_shape, bool transposed) {
  c.expect_rank(0, kernel_shape.size() + 2);
  if (c.attributes().dims("kernel_shape", kernel_shape) != kernel_shape) {
    fail("attribute 'kernel_shape' is {}, but its weights make it {}",
         to_string(c.attributes().dims("kernel_shape")), to_string(kernel_shape));
  }
  Window window = read_fields<Geometry>(c.attributes()).window(kernel_shape);
  const std::string_view mode = auto_pad(c);
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const Size size = c.shape(0)[i + 2];
    const Slide stated = slide;
    if (mode == "VALID") share_pads(slide, 0, true);
    if (mode.starts_with("SAME")) {
      const Size covered = (ceil_div(size, slide.stride) - 1) * slide.stride + slide.reach();
      share_pads(slide, max(covered - size, 0), mode == "SAME_UPPER");
    }
    // Exporters repeat in "pads" what auto_pad gives. A transposed window gets other pads.
    require(!stated.is_padded() || (transposed && mode != "VALID") ||
                (agree(stated.pad_before, slide.pad_before) &&
                 agree(stated.pad_after, slide.pad_after)),
            "attribute 'pads' contradicts auto_pad {}; export the model with one of them", mode);
  }
  return window;
}

ValueId add_windowed(Builder& b, const Op& op, std::vector<ValueId> inputs, Window window) {
  const bool one_axis = window.size() == 1;
  if (one_axis) {
    window.insert(0, {});
    for (ValueId& operand : std::span(inputs).first(std::min<size_t>(inputs.size(), 2))) {
      operand = with_new_axis(b, operand, b.type(operand).rank() - 1);
    }
  }
  Op windowed = op.with(window);
  if (const auto* given = windowed.as<ops::Pool>()) {
    ops::Pool pool = *given;
    pool.kernel_shape = ops::Pool::of(pool.kind, window).kernel_shape;
    windowed = pool;
  }
  const ValueId y = b.add(windowed, std::move(inputs));
  return one_axis ? pick(b, y, 2, 0) : y;
}

ValueId grouped_weights(const Context& c) {
  c.expect_rank(1, 3, kMaxRank);
  Shape shape = c.shape(1);
  const int64_t groups = c.integer("group", 1);
  require(groups > 0 && shape[0] % groups == 0, "{} groups do not divide {} filters", groups,
          shape[0]);
  shape[0] /= groups;
  shape.insert(0, groups);
  return c.b.reshape(c.input(1), shape);
}

Lowerings convolution_lowerings() {
  return {
      {"AveragePool", Lower(lower_pool, Op::kAveragePool), 1,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"CausalConvWithState", lower_causal_conv, 4, "activation"},
      {"Col2Im", lower_col2im, 3, "dilations pads strides"},
      {"Conv", lower_conv, 3, "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", lower_conv_transpose, 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"DeformConv", lower_deformable_conv, 5,
       "dilations group kernel_shape offset_group pads strides"},
      {"GlobalLpPool", lower_global_lp_pool, 1, "p"},
      {"LpPool", lower_lp_pool, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", Lower(lower_pool, Op::kMaxPool), 1,
       "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
      {"MaxUnpool", lower_unpool, 3, "kernel_shape pads strides"},
      {"com.microsoft.FusedConv", lower_fused_conv, 4,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.NhwcMaxPool", lower_channels_last_pool, 1,
       "auto_pad ceil_mode dilations kernel_shape pads strides"},
  };
}

}  // namespace edgewise::onnx
