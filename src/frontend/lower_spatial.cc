// Convolution, and the windows that it shares with pooling.
#include "frontend/spelling.h"
#include "ops/pool.h"

namespace edgewise::onnx {
namespace {

std::string_view auto_pad(const Site& s) {
  const std::string_view mode = s.attributes().text("auto_pad", "");
  require(mode.empty() || mode == "NOTSET" || mode == "VALID" || mode == "SAME_UPPER" ||
              mode == "SAME_LOWER",
          "auto_pad '{}' is unknown", mode);
  return mode;
}

void share_pads(Slide& slide, int64_t total, bool more_after) {
  const int64_t half = total >> 1;
  slide.pad_before = more_after ? half : total - half;
  slide.pad_after = total - slide.pad_before;
}

std::vector<ValueId> conv_inputs(const Site& s, ValueId weights) {
  const int64_t channels = element_count(s.b.shape(weights).before(2));
  return {s.input(0), weights, s.has(2) ? s.input(2) : s.b.filled({s.dtype(0), {channels}}, 0)};
}

Outputs lower_conv(const Site& s) {
  const ValueId weights = grouped_weights(s);
  return {add_windowed(s.b, Op::kConv, conv_inputs(s, weights),
                       resolved_window(s, s.shape(1).from(2)))};
}

Outputs lower_conv_transpose(const Site& s) {
  const ValueId grouped = grouped_weights(s);
  Dims order = all_axes(s.b.type(grouped).rank());
  std::swap(order[1], order[2]);

  Window window = resolved_window(s, s.shape(1).from(2));
  const Dims extra = s.attributes().dims("output_padding", Dims(window.size(), 0));
  const Dims wanted = s.attributes().dims("output_shape", {});
  require(extra.size() == window.size() && (wanted.empty() || wanted.size() >= window.size()),
          "output_padding or output_shape has the wrong length");
  element_count(extra);
  element_count(wanted);
  const std::string_view mode = auto_pad(s);
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const int64_t size = s.shape(0)[i + 2];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const int64_t full = (size - 1) * slide.stride + slide.reach() + extra[i];
      const int64_t target = wanted.empty() ? std::min(size * slide.stride, full)
                                            : wanted[wanted.size() - window.size() + i];
      share_pads(slide, std::max<int64_t>(full - target, 0), mode == "SAME_UPPER");
      slide.pad_after -= std::max<int64_t>(target - full, 0);
    }
    slide.pad_after -= extra[i];
  }
  return {
      add_windowed(s.b, Op::kConvTranspose, conv_inputs(s, s.b.transpose(grouped, order)), window)};
}

Outputs lower_causal_conv(const Site& s) {
  Builder& b = s.b;
  for (const size_t i : {0, 1}) expect_rank(s, i, 3);
  const Shape past = {s.shape(0)[0], s.shape(0)[1], s.shape(1)[2] - 1};
  expect_shape(s, 3, past);
  const ValueId x =
      b.concat({s.has(3) ? s.input(3) : b.filled({s.dtype(0), past}, 0), s.input(0)}, 2);
  const ValueId y = spell(b, "Conv", {x, s.input(1), optional_input(s, 2)}, {{"group", past[1]}});
  const std::string_view activation = s.attributes().text("activation", "none");
  require(activation == "none" || activation == "silu" || activation == "swish",
          "activation '{}' is unknown", activation);
  return {activation == "none" ? y : b.activate(y, {Op::kSilu, 1}),
          b.slice(x, 2, s.shape(0)[2], past[2])};
}

}  // namespace

Window resolved_window(const Site& s, std::span<const int64_t> kernel_shape) {
  require(s.rank(0) == kernel_shape.size() + 2, "the input needs {} dimensions, but has {}",
          kernel_shape.size() + 2, s.rank(0));
  if (const Shape actual(kernel_shape); s.attributes().dims("kernel_shape", actual) != actual) {
    fail("attribute 'kernel_shape' is {}, but its weights make it {}",
         to_string(s.attributes().dims("kernel_shape")), to_string(actual));
  }
  Window window = read_fields<Geometry>(s.attributes()).window(kernel_shape);
  const std::string_view mode = auto_pad(s);
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const int64_t size = s.shape(0)[i + 2];
    const Slide stated = slide;
    const int64_t covered = (ceil_div(size, slide.stride) - 1) * slide.stride + slide.reach();
    if (mode == "VALID") share_pads(slide, 0, true);
    if (mode.starts_with("SAME")) {
      share_pads(slide, std::max<int64_t>(covered - size, 0), mode == "SAME_UPPER");
    }
    // Exporters repeat in "pads" what auto_pad gives. A transposed window gets other pads.
    require(!stated.is_padded() || (s.node.op == "ConvTranspose" && mode != "VALID") ||
                (stated.pad_before == slide.pad_before && stated.pad_after == slide.pad_after),
            "attribute 'pads' contradicts auto_pad {}; export the model with one of them", mode);
  }
  return window;
}

ValueId add_windowed(Builder& b, const Op& op, std::vector<ValueId> inputs, Window window) {
  const bool one_axis = window.size() == 1;
  if (one_axis) {
    window.insert(0, {});
    for (ValueId& operand : std::span(inputs).first(std::min<size_t>(inputs.size(), 2))) {
      Shape shape = b.shape(operand);
      shape.insert(shape.size() - 1, 1);
      operand = b.reshape(operand, shape);
    }
  }
  Op windowed = op.with(window);
  if (const auto* given = windowed.as<ops::Pool>()) {
    ops::Pool pool = *given;
    pool.kernel_shape = ops::Pool::of(pool.kind, window).kernel_shape;
    windowed = pool;
  }
  const ValueId y = b.add(windowed, std::move(inputs));
  Shape shape = b.shape(y);
  if (one_axis) shape.erase(2);
  return b.reshape(y, shape);
}

ValueId grouped_weights(const Site& s) {
  require(s.rank(1) >= 3, "the weights need at least 3 dimensions");
  Shape shape = s.shape(1);
  const int64_t groups = s.attributes().integer("group", 1);
  require(groups > 0 && shape[0] % groups == 0, "{} groups do not divide {} filters", groups,
          shape[0]);
  shape[0] /= groups;
  shape.insert(0, groups);
  return s.b.reshape(s.input(1), shape);
}

std::span<const Lowering> spatial_lowerings() {
  static const Lowering table[] = {
      {"CausalConvWithState", lower_causal_conv},
      {"Conv", lower_conv},
      {"ConvTranspose", lower_conv_transpose},
  };
  return table;
}

}  // namespace edgewise::onnx
