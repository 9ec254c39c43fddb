// Normalizations.
#include "frontend/common.h"
#include "ops/pool.h"
#include "ops/rows.h"

namespace edgewise::onnx {
namespace {

double epsilon(const Context& c) { return c.real("epsilon", 1e-5); }

/// Gives the input zero mean and unit variance in each of `rows` equal parts.
ValueId standardize(const Context& c, Size rows) {
  const Size length = rows == 0 ? rows : element_count(c.shape(0)) / rows;
  const TensorType row{c.dtype(0), {length}};
  const ValueId y = c.b.add(ops::LayerNorm{epsilon(c)}, {c.b.reshape(c.input(0), {rows, length}),
                                                         c.b.filled(row, 1), c.b.filled(row, 0)});
  return c.b.reshape(y, c.shape(0));
}

ValueId scale_and_shift(const Context& c, ValueId x, ValueId scale, std::optional<ValueId> shift) {
  const auto operand = [&](ValueId v) {
    return c.b.broadcast(c.b.cast(v, c.dtype(0)), c.shape(0));
  };
  x = c.b.add(Op::kMul, {x, operand(scale)});
  return shift ? c.b.add(Op::kAdd, {x, operand(*shift)}) : x;
}

/// Shapes a vector with one value for each channel, or each group of channels, to broadcast.
ValueId per_channel(const Context& c, ValueId vector) {
  Shape shape(axes_from(2, c.rank(0)).size() + 1, 1);
  shape[0] = c.shape(0)[1];
  const int64_t count = std::max<int64_t>(c.b.type(vector).count(), 1);
  return c.b.reshape(c.b.broadcast(c.b.reshape(vector, {count, 1}), {count, shape[0] / count}),
                     shape);
}

/// sqrt(mean(x * x) + epsilon) along `axes`.
ValueId root_mean_square(const Context& c, ValueId x, const Dims& axes) {
  const ValueId mean = reduce(c.b, Op::kReduceMean, square(c.b, x), axes);
  return square_root(c.b, c.b.with_scalar(Op::kAdd, mean, epsilon(c)));
}

Outputs lower_layer_norm(const Context& c) {
  Builder& b = c.b;
  const ValueId normal = standardize(c, element_count(c.shape(0).before(c.axis(-1))));
  const ValueId y = scale_and_shift(c, normal, c.input(1), c.optional(2));
  if (c.node.outputs.size() == 1) return {y};

  const Dims axes = axes_from(c.axis(-1), c.rank(0));
  const ValueId x = b.cast(c.input(0), DType::kFloat32), mean = reduce(b, Op::kReduceMean, x, axes);
  const ValueId deviation = root_mean_square(c, b.elementwise(Op::kSub, {x, mean}), axes);
  const DType stashed = c.type_attribute("stash_type", DType::kFloat32);
  return {y, b.cast(mean, stashed), b.cast(b.activate(deviation, {Op::kReciprocal}), stashed)};
}

ValueId lower_lp_norm(const Context& c) {
  Builder& b = c.b;
  const int64_t p = c.integer("p", 2);
  require<InvalidModelError>(p == 1 || p == 2, "p must be 1 or 2");
  const ValueId x = c.input(0);
  const ValueId sum =
      reduce(b, Op::kReduceSum, p == 1 ? magnitude(b, x) : square(b, x), only_axis(c.axis(-1)));
  // A vector of zeros stays as it is.
  const ValueId norm =
      b.add(Op::kWhere, {b.with_scalar(Op::kEqual, sum, 0), b.filled(b.type(sum), 1),
                         p == 1 ? sum : square_root(b, sum)});
  return b.elementwise(Op::kDiv, {x, norm});
}

ValueId lower_lrn(const Context& c) {
  c.expect_rank(0, 2, kMaxRank);
  Builder& b = c.b;
  const int64_t size = c.integer("size");
  require<InvalidModelError>(size >= 1, "size {} is out of range", size);
  // The channels become the rows of an image, which a pool averages.
  const Shape planes = {c.shape(0)[0], 1, c.shape(0)[1], element_count(c.shape(0).from(2))};
  const ops::Pool average{.kind = Op::kAveragePool,
                          .kernel_shape = {size, 1},
                          .geometry = {.pads = {(size - 1) / 2, 0, size / 2, 0}},
                          .counts_pads = true};
  const ValueId mean = b.add(average, {b.reshape(square(b, c.input(0)), planes)});
  const ValueId base = b.with_scalar(Op::kAdd, b.with_scalar(Op::kMul, mean, c.real("alpha", 1e-4)),
                                     c.real("bias", 1));
  const ValueId divisor = b.with_scalar(Op::kPow, base, c.real("beta", 0.75));
  return b.add(Op::kDiv, {c.input(0), b.reshape(divisor, c.shape(0))});
}

ValueId lower_group_norm(const Context& c) {
  const ValueId scale = per_channel(c, c.input(1)), shift = per_channel(c, c.input(2));
  const int64_t channels = c.shape(0)[1], groups = c.integer("num_groups", channels);
  require(groups > 0 && channels % groups == 0, "{} groups do not divide {} channels", groups,
          channels);
  return scale_and_shift(c, standardize(c, c.shape(0)[0] * groups), scale, shift);
}

Outputs lower_rms_norm(const Context& c) {
  Builder& b = c.b;
  const ValueId x = b.cast(c.input(0), size_of(c.dtype(0)) < 4 ? DType::kFloat32 : c.dtype(0));
  const ValueId size = root_mean_square(c, x, axes_from(c.axis(-1), c.rank(0)));
  const ValueId y = b.cast(b.elementwise(Op::kDiv, {x, size}), c.dtype(0));
  return {scale_and_shift(c, y, c.input(1), std::nullopt), b.activate(size, {Op::kReciprocal})};
}

ValueId lower_mean_variance_norm(const Context& c) {
  Builder& b = c.b;
  const Dims axes = checked_axes(c.attributes().dims("axes", {0, 2, 3}), c.rank(0));
  const ValueId centred =
      b.elementwise(Op::kSub, {c.input(0), reduce(b, Op::kReduceMean, c.input(0), axes)});
  const ValueId deviation = square_root(b, reduce(b, Op::kReduceMean, square(b, centred), axes));
  return b.elementwise(Op::kDiv, {centred, b.with_scalar(Op::kAdd, deviation, 1e-9)});
}

ValueId lower_batch_norm(const Context& c) {
  // Before opset 14, the statistics as further outputs tell training.
  const auto is_named = [](const std::string& name) { return !name.empty(); };
  const bool trains =
      c.flag("training_mode") || std::ranges::count_if(c.node.outputs, is_named) > 1;
  require<UnsupportedError>(!trains, "it is in training mode; export the model for inference");
  require<UnsupportedError>(c.flag("spatial", true), "spatial=0 is not supported");
  Builder& b = c.b;
  const auto parameter = [&](size_t i) { return b.cast(c.input(i), DType::kFloat64); };
  const ValueId deviation = square_root(b, b.with_scalar(Op::kAdd, parameter(4), epsilon(c)));
  const ValueId scale = b.add(Op::kDiv, {parameter(1), deviation});
  const ValueId shift = b.add(Op::kSub, {parameter(2), b.add(Op::kMul, {parameter(3), scale})});
  const ValueId shifts = per_channel(c, b.cast(shift, c.dtype(0)));
  return scale_and_shift(c, c.input(0), per_channel(c, b.cast(scale, c.dtype(0))), shifts);
}

/// ONNX Runtime's fused norms have a default of their own.
Attributes tiny_epsilon(const Context& c) { return {{"epsilon", c.real("epsilon", 1e-12)}}; }

/// A norm of the sum of two inputs and a bias. It gives the mean, the inverse deviation and the
/// sum.
Outputs lower_skip_norm(const Context& c, bool is_rms) {
  const ValueId sum = plus_input(c, plus_input(c, c.input(0), is_rms ? 3 : 4), 1);
  const std::string_view op = is_rms ? "RMSNormalization" : "LayerNormalization";
  const Outputs y = add_onnx_many(c.b, op, {sum, c.input(2), c.optional(3)}, 3, tiny_epsilon(c));
  return {y[0], is_rms ? c.b.filled(c.b.type(y[1]), 0) : y[1], y.back(), sum};
}

Outputs lower_embed_norm(const Context& c) {
  enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask };
  constexpr size_t kPositionIds = 8;
  Builder& b = c.b;
  c.expect_rank(kIds, 2);
  const auto embed = [&](Input table, ValueId ids) { return gather(b, c.input(table), ids); };
  const ValueId positions =
      c.has(kPositionIds) ? c.input(kPositionIds) : counting(b, c.shape(kIds)[1]);
  ValueId sum =
      b.elementwise(Op::kAdd, {embed(kWords, c.input(kIds)), embed(kPositions, positions)});
  if (c.has(kSegmentIds)) {
    sum = b.elementwise(Op::kAdd, {sum, embed(kSegments, c.input(kSegmentIds))});
  } else {
    c.refuse_input(kSegments, "without segment ids");
  }
  c.expect_shape(kMask, c.shape(kIds));
  const ValueId mask = c.has(kMask) ? c.input(kMask) : b.filled({DType::kInt32, c.shape(kIds)}, 0);
  return {
      add_onnx(b, "LayerNormalization", {sum, c.input(kScale), c.input(kBias)}, tiny_epsilon(c)),
      pick(b, reduce(b, Op::kReduceSum, mask, {1}), 1, 0), sum};
}

}  // namespace

Lowerings norm_lowerings() {
  return {
      // Only training, which is refused, reads momentum. stash_type is at most a precision.
      {"BatchNormalization", lower_batch_norm, 5, "epsilon momentum spatial training_mode"},
      {"GroupNormalization", lower_group_norm, 3, "epsilon num_groups stash_type"},
      {"InstanceNormalization", lower_group_norm, 3, "epsilon"},
      {"LRN", lower_lrn, 1, "alpha beta bias size"},
      {"LayerNormalization", lower_layer_norm, 3, "axis epsilon stash_type"},
      {"LpNormalization", lower_lp_norm, 1, "axis p"},
      // Opset 29 changes its meaning.
      {"MeanVarianceNormalization", lower_mean_variance_norm, 1, "axes", 0, 28},
      {"RMSNormalization", lower_rms_norm, 2, "axis epsilon stash_type"},
      {"SimplifiedLayerNormalization", lower_rms_norm, 2, "axis epsilon stash_type"},
      // mask_index_type only tells whether the second output is wanted.
      {"com.microsoft.EmbedLayerNormalization", lower_embed_norm, 9, "epsilon mask_index_type"},
      {"com.microsoft.SkipLayerNormalization", Lower(lower_skip_norm, false), 5, "epsilon"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", Lower(lower_skip_norm, true), 4,
       "epsilon"},
  };
}

}  // namespace edgewise::onnx
