// Normalizations.
#include "frontend/spelling.h"
#include "ops/pool.h"
#include "ops/rows.h"

namespace edgewise::onnx {
namespace {

double epsilon(const Site& s) { return s.attributes().real("epsilon", 1e-5); }

/// Gives the input zero mean and unit variance in each of `rows` equal parts.
ValueId standardize(const Site& s, int64_t rows) {
  const int64_t length = element_count(s.shape(0)) / std::max<int64_t>(rows, 1);
  const TensorType row{s.dtype(0), {length}};
  const ValueId y = s.b.add(ops::LayerNorm{epsilon(s)}, {s.b.reshape(s.input(0), {rows, length}),
                                                         s.b.filled(row, 1), s.b.filled(row, 0)});
  return s.b.reshape(y, s.shape(0));
}

ValueId scale_and_shift(const Site& s, ValueId x, ValueId scale, std::optional<ValueId> shift) {
  const auto operand = [&](ValueId v) {
    return s.b.broadcast(s.b.cast(v, s.dtype(0)), s.shape(0));
  };
  x = s.b.add(Op::kMul, {x, operand(scale)});
  return shift ? s.b.add(Op::kAdd, {x, operand(*shift)}) : x;
}

/// Shapes a vector with one value for each channel, or each group of channels, to broadcast.
ValueId per_channel(const Site& s, ValueId vector) {
  Shape shape(axes_from(2, s.rank(0)).size() + 1, 1);
  shape[0] = s.shape(0)[1];
  const int64_t count = std::max<int64_t>(s.b.type(vector).count(), 1);
  return s.b.reshape(s.b.broadcast(s.b.reshape(vector, {count, 1}), {count, shape[0] / count}),
                     shape);
}

Outputs lower_layer_norm(const Site& s) {
  Builder& b = s.b;
  const ValueId normal = standardize(s, element_count(s.shape(0).before(s.axis(-1))));
  const ValueId y = scale_and_shift(s, normal, s.input(1), optional_input(s, 2));
  if (s.node.outputs.size() == 1) return {y};

  const Dims axes = axes_from(s.axis(-1), s.rank(0));
  const ValueId x = b.cast(s.input(0), DType::kFloat32), mean = reduce(b, Op::kReduceMean, x, axes);
  const ValueId variance =
      reduce(b, Op::kReduceMean, square(b, b.elementwise(Op::kSub, {x, mean})), axes);
  const ValueId deviation = square_root(b, b.with_scalar(Op::kAdd, variance, epsilon(s)));
  const DType stashed = dtype_attribute(s, "stash_type", DType::kFloat32);
  return {y, b.cast(mean, stashed), b.cast(b.activate(deviation, {Op::kReciprocal}), stashed)};
}

Outputs lower_lp_norm(const Site& s) {
  Builder& b = s.b;
  const int64_t p = s.attributes().integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2");
  const ValueId x = s.input(0);
  const ValueId sum = reduce(b, Op::kReduceSum, p == 1 ? magnitude(b, x) : square(b, x),
                             {static_cast<int64_t>(s.axis(-1))});
  // A vector of zeros stays as it is.
  const ValueId norm =
      b.add(Op::kWhere, {b.with_scalar(Op::kEqual, sum, 0), b.filled(b.type(sum), 1),
                         p == 1 ? sum : square_root(b, sum)});
  return {b.elementwise(Op::kDiv, {x, norm})};
}

Outputs lower_lrn(const Site& s) {
  require(s.rank(0) >= 2, "the input needs at least 2 dimensions");
  Builder& b = s.b;
  const Attributes& given = s.attributes();
  const int64_t size = given.integer("size");
  require(size >= 1, "size {} is out of range", size);
  // The channels become the rows of an image, which a pool averages.
  const Shape planes = {s.shape(0)[0], 1, s.shape(0)[1], element_count(s.shape(0).from(2))};
  const ops::Pool average{.kind = Op::kAveragePool,
                          .kernel_shape = {size, 1},
                          .geometry = {.pads = {(size - 1) / 2, 0, size / 2, 0}},
                          .counts_pads = true};
  const ValueId mean = b.add(average, {b.reshape(square(b, s.input(0)), planes)});
  const ValueId base = b.with_scalar(
      Op::kAdd, b.with_scalar(Op::kMul, mean, given.real("alpha", 1e-4)), given.real("bias", 1));
  const ValueId divisor = b.with_scalar(Op::kPow, base, given.real("beta", 0.75));
  return {b.add(Op::kDiv, {s.input(0), b.reshape(divisor, s.shape(0))})};
}

Outputs lower_group_norm(const Site& s) {
  const ValueId scale = per_channel(s, s.input(1)), shift = per_channel(s, s.input(2));
  const int64_t channels = s.shape(0)[1], groups = s.attributes().integer("num_groups", channels);
  require(groups > 0 && channels % groups == 0, "{} groups do not divide {} channels", groups,
          channels);
  return {scale_and_shift(s, standardize(s, s.shape(0)[0] * groups), scale, shift)};
}

Outputs lower_rms_norm(const Site& s) {
  Builder& b = s.b;
  const ValueId x = b.cast(s.input(0), size_of(s.dtype(0)) < 4 ? DType::kFloat32 : s.dtype(0));
  const ValueId power = reduce(b, Op::kReduceMean, square(b, x), axes_from(s.axis(-1), s.rank(0)));
  const ValueId size = square_root(b, b.with_scalar(Op::kAdd, power, epsilon(s)));
  const ValueId y = b.cast(b.elementwise(Op::kDiv, {x, size}), s.dtype(0));
  return {scale_and_shift(s, y, s.input(1), std::nullopt), b.activate(size, {Op::kReciprocal})};
}

Outputs lower_mean_variance_norm(const Site& s) {
  Builder& b = s.b;
  const Dims axes = checked_axes(s.attributes().dims("axes", {0, 2, 3}), s.rank(0));
  const ValueId centred =
      b.elementwise(Op::kSub, {s.input(0), reduce(b, Op::kReduceMean, s.input(0), axes)});
  const ValueId deviation = square_root(b, reduce(b, Op::kReduceMean, square(b, centred), axes));
  return {b.elementwise(Op::kDiv, {centred, b.with_scalar(Op::kAdd, deviation, 1e-9)})};
}

Outputs lower_batch_norm(const Site& s) {
  // Before opset 14, the statistics as further outputs tell training.
  const auto is_named = [](const std::string& name) { return !name.empty(); };
  const bool trains =
      s.flag("training_mode") || std::ranges::count_if(s.node.outputs, is_named) > 1;
  require(!trains, "it is in training mode; export the model for inference");
  require(s.flag("spatial", true), "spatial=0 is not supported");
  Builder& b = s.b;
  const auto parameter = [&](size_t i) { return b.cast(s.input(i), DType::kFloat64); };
  const ValueId deviation = square_root(b, b.with_scalar(Op::kAdd, parameter(4), epsilon(s)));
  const ValueId scale = b.add(Op::kDiv, {parameter(1), deviation});
  const ValueId shift = b.add(Op::kSub, {parameter(2), b.add(Op::kMul, {parameter(3), scale})});
  return {scale_and_shift(s, s.input(0), per_channel(s, b.cast(scale, s.dtype(0))),
                          per_channel(s, b.cast(shift, s.dtype(0))))};
}

}  // namespace

std::span<const Lowering> norm_lowerings() {
  static const Lowering table[] = {
      {"BatchNormalization", lower_batch_norm},
      {"GroupNormalization", lower_group_norm},
      {"InstanceNormalization", lower_group_norm},
      {"LRN", lower_lrn},
      {"LayerNormalization", lower_layer_norm},
      {"LpNormalization", lower_lp_norm},
      {"MeanVarianceNormalization", lower_mean_variance_norm},
      {"RMSNormalization", lower_rms_norm},
      {"SimplifiedLayerNormalization", lower_rms_norm},
  };
  return table;
}

}  // namespace edgewise::onnx
