// Pooling, and the operators that put windows back into an image.
#include "frontend/spelling.h"
#include "ops/convolution.h"
#include "ops/index.h"
#include "ops/pool.h"

namespace edgewise::onnx {
namespace {

Window pool_window(const Site& s) {
  return resolved_window(s, s.attributes().ints("kernel_shape"));
}

template <OpKind kKind>
Outputs lower_pool(const Site& s) {
  ops::Pool pool{
      .kind = kKind, .ceil_mode = s.flag("ceil_mode"), .counts_pads = s.flag("count_include_pad")};
  const ValueId y = add_windowed(s.b, pool, {s.input(0)}, pool_window(s));
  if (kKind != OpKind::kMaxPool || s.node.outputs.size() < 2) return {y};
  pool.kind = OpKind::kArgMaxPool;
  pool.column_major = s.flag("storage_order");
  return {y, add_windowed(s.b, pool, {s.input(0)}, pool_window(s))};
}

Outputs lower_channels_last_pool(const Site& s) {
  const Dims order = channels_last_order(s.rank(0));
  const ValueId x = s.b.transpose(s.input(0), inverse_permutation(order));
  return {s.b.transpose(spell(s.b, "MaxPool", {x}, s.attributes()), order)};
}

/// The p-norm of the elements that `sum` adds up.
template <typename Sum>
Outputs lp_norm(const Site& s, const Sum& sum) {
  const auto p = static_cast<double>(s.attributes().integer("p", 2));
  require(p >= 1, "p must be at least 1");
  const auto power = [&](ValueId x, double exponent) {
    return spell(s.b, "Pow", {x, s.b.filled({s.dtype(0), {}}, exponent)});
  };
  return {power(sum(power(magnitude(s.b, s.input(0)), p)), 1 / p)};
}

Outputs lower_lp_pool(const Site& s) {
  // With ceil_mode spelled as padding, every average has the same divisor.
  Window window = pool_window(s);
  double taps = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const int64_t size = s.shape(0)[i + 2], last = slide.output_size(size, s.flag("ceil_mode")) - 1;
    slide.pad_after = std::max<int64_t>(slide.source(last, slide.size - 1) + 1 - size, 0);
    taps *= static_cast<double>(slide.size);
  }
  return lp_norm(s, [&](ValueId x) {
    const ops::Pool average{.kind = Op::kAveragePool, .counts_pads = true};
    return s.b.with_scalar(Op::kMul, add_windowed(s.b, average, {x}, window), taps);
  });
}

Outputs lower_global_lp_pool(const Site& s) {
  return lp_norm(
      s, [&](ValueId x) { return reduce(s.b, Op::kReduceSum, x, axes_from(2, s.rank(0))); });
}

Outputs lower_unpool(const Site& s) {
  Builder& b = s.b;
  const Window window = pool_window(s);
  Shape shape = s.shape(0);
  for (size_t i = 0; i < window.size(); ++i) {
    shape[i + 2] = window[i].transposed_output_size(shape[i + 2]);
  }
  if (s.has(2) && s.known(2).ints() != to_ints(shape)) {
    fail(
        "output_shape is not {}, and ONNX's tests and ONNX Runtime disagree on what the indices "
        "then mean; pad the input of the pool so that its windows cover it",
        to_string(shape));
  }
  const ValueId y =
      b.add(Op::kScatterElements, {b.filled({s.dtype(0), {element_count(shape)}}, 0),
                                   along(b, s.input(1), 0, 1), along(b, s.input(0), 0, 1)});
  return {b.reshape(y, shape)};
}

Outputs lower_col2im(const Site& s) {
  Builder& b = s.b;
  expect_rank(s, 0, 3);
  const Shape kernel(s.known(2).ints());
  const Window window = read_fields<Geometry>(s.attributes()).window(kernel);
  const int64_t taps = element_count(kernel);
  Shape image = {s.shape(0)[0], s.shape(0)[1] / taps};
  image.append(s.known(1).ints());
  const int64_t planes = image[0] * image[1], pixels = element_count(image.from(2));
  Shape blocks = windowed_shape(image, 1, window);
  blocks[0] = 1;
  expect_shape(s, 0, {image[0], image[1] * taps, element_count(blocks)});

  // What falls in the padding has the index -1, which is one more pixel at the end.
  const Tensor places = new_table({DType::kInt64, {element_count(Shape{taps, s.shape(0)[2]}), 1}});
  Dims tap(kernel.size(), 0), at(blocks.size(), 0);
  for (int64_t i = 0; i < places.count(); ++i) {
    places.data<int64_t>()[i] = weighted::source_pixel(window, image, at, tap);
    if (!advance(at, blocks)) advance(tap, kernel);
  }
  const ValueId columns = b.transpose(b.reshape(s.input(0), {planes, places.count()}), {1, 0});
  const ValueId sums =
      b.add(ops::ScatterND{Op::kAccumulateND, ops::Reduction::kAdd},
            {b.filled({s.dtype(0), {pixels + 1, planes}}, 0), b.constant(places), columns});
  return {b.reshape(b.transpose(b.slice(sums, 0, 0, pixels), {1, 0}), image)};
}

}  // namespace

std::span<const Lowering> pool_lowerings() {
  static const Lowering table[] = {
      {"AveragePool", lower_pool<Op::kAveragePool>},
      {"Col2Im", lower_col2im},
      {"GlobalLpPool", lower_global_lp_pool},
      {"LpPool", lower_lp_pool},
      {"MaxPool", lower_pool<Op::kMaxPool>},
      {"MaxUnpool", lower_unpool},
      {"com.microsoft.NhwcMaxPool", lower_channels_last_pool},
  };
  return table;
}

}  // namespace edgewise::onnx
