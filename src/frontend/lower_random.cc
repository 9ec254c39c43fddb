// Random operators. A node's `seed` picks its stream of numbers, and the session's seed all
// streams.
#include "base/checksum.h"
#include "frontend/common.h"
#include "ops/random.h"

namespace edgewise::onnx {
namespace {

ValueId noise(const Context& c, const Shape& shape, bool is_normal) {
  // A loop that is unrolled, or a function, lowers the same node again.
  const auto earlier = std::ranges::count_if(
      c.b.graph().nodes, [](const edgewise::Node& node) { return node.op == Op::kRandom; });
  const uint64_t stream =
      checksum(fmt::format("{} {} {}", c.node.name, c.real("seed", 0), earlier));
  return c.b.add(ops::Random{shape, is_normal},
                 {c.b.constant(Tensor::of_ints({}, Ints{static_cast<int64_t>(stream)}))});
}

ValueId lower_random(const Context& c, bool is_normal) {
  const bool is_like = c.node.op.ends_with("Like");
  const DType dtype = c.type_attribute("dtype", is_like ? c.dtype(0) : DType::kFloat32);
  require<InvalidModelError>(is_float(dtype), "it cannot give {}; state a float type as 'dtype'",
                             name_of(dtype));
  const ValueId x = noise(c, is_like ? c.shape(0) : Shape(c.attributes().ints("shape")), is_normal);
  const double shift = c.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? c.real("scale", 1) : c.real("high", 1) - shift;
  return c.b.cast(c.b.with_scalar(Op::kAdd, c.b.with_scalar(Op::kMul, x, scale), shift), dtype);
}

ValueId lower_bernoulli(const Context& c) {
  const ValueId hits =
      c.b.add(Op::kLess, {noise(c, c.shape(0), false), c.b.cast(c.input(0), DType::kFloat32)});
  return c.b.cast(hits, c.type_attribute("dtype", c.dtype(0)));
}

/// The class whose logit is greatest after Gumbel noise is added has the right distribution.
ValueId lower_multinomial(const Context& c) {
  Builder& b = c.b;
  c.expect_rank(0, 2);
  const Shape shape = {c.shape(0)[0], c.integer("sample_size", 1), c.shape(0)[1]};
  const ValueId exponential =
      b.with_scalar(Op::kMul, b.activate(noise(c, shape, false), {Op::kLog}), -1);
  const ValueId logits = with_new_axis(b, b.cast(c.input(0), DType::kFloat32), 1);
  const ValueId scores = b.elementwise(Op::kSub, {logits, b.activate(exponential, {Op::kLog})});
  const ValueId classes = add_onnx(b, "ArgMax", {scores}, {{"axis", 2}, {"keepdims", 0}});
  return b.cast(classes, c.type_attribute("dtype", DType::kInt32));
}

}  // namespace

Lowerings random_lowerings() {
  return {
      {"Bernoulli", lower_bernoulli, 1, "dtype seed"},
      {"Multinomial", lower_multinomial, 1, "dtype sample_size seed"},
      {"RandomNormal", Lower(lower_random, true), 0, "dtype mean scale seed shape"},
      {"RandomNormalLike", Lower(lower_random, true), 1, "dtype mean scale seed"},
      {"RandomUniform", Lower(lower_random, false), 0, "dtype high low seed shape"},
      {"RandomUniformLike", Lower(lower_random, false), 1, "dtype high low seed"},
  };
}

}  // namespace edgewise::onnx
