// Sums of products.
#include "ops/convolution.h"

#include <cmath>

#include "base/interrupt.h"
#include "ops/activation.h"
#include "ops/op.h"

namespace edgewise {
namespace {

using namespace weighted;

template <bool Transposed>
std::vector<TensorType> infer_weighted(const Signature& s) {
  s.expect_inputs(3, 4);
  const TensorType& x = s.inputs[kInput];
  const Shape& w = s.inputs[kWeights].shape;
  require(x.rank() >= 2, "the input needs a batch and a channel dimension");
  s.expect_rank(kWeights, x.rank() + 1);
  s.expect_type(kWeights, {x.dtype, w});
  require(x.shape[1] == w[0] * w[2], "the input has {} channels, but the weights expect {}",
          x.shape[1], w[0] * w[2]);
  TensorType y{x.dtype, {x.shape[0], w[0] * w[1]}};
  for (const Slide& slide : window(s.attributes, w)) {
    const int64_t size = x.shape[y.rank()];
    y.shape.push_back(Transposed ? slide.transposed_output_size(size) : slide.output_size(size));
  }
  s.expect_type(kBias, {x.dtype, {y.shape[1]}});
  if (s.inputs.size() > kResidual) s.expect_type(kResidual, y);
  return {y};
}

std::vector<TensorType> infer_linear(const Signature& s) {
  std::vector<TensorType> types = infer_weighted<false>(s);
  s.expect_rank(kInput, 2);
  require(s.inputs[kWeights].shape[0] == 1, "it cannot have groups");
  return types;
}

template <bool Transposed>
void evaluate_weighted(const Evaluation& e) {
  const TensorRef &x = e.inputs[kInput], &w = e.inputs[kWeights], &y = e.outputs[0];
  const Window slides = window(e.attributes, w.shape);
  const ActivationFunction activate(Activation::fused_in(e.attributes));
  const Shape kernel(w.shape.from(3));
  const int64_t depth = w.shape[2];
  const int64_t taps = element_count(kernel);
  const int64_t pixels = element_count(x.shape.from(2));

  Dims at(y.rank(), 0);
  Dims tap(kernel.size(), 0);
  for (int64_t i = 0, n = y.count(); i < n; ++i, advance(at, y.shape)) {
    stop_if_interrupted(i);
    const int64_t channel = at[1];
    const int64_t first_plane = at[0] * x.shape[1] + channel / w.shape[1] * depth;
    double sum = e.inputs[kBias].get(channel);
    for (int64_t t = 0; t < taps; ++t, advance(tap, kernel)) {
      const int64_t pixel = source_pixel(slides, x.shape, at, tap, Transposed);
      for (int64_t c = 0; c < depth && pixel >= 0; ++c) {
        sum += x.get((first_plane + c) * pixels + pixel) * w.get((channel * depth + c) * taps + t);
      }
    }
    if (e.inputs.size() > kResidual) sum += e.inputs[kResidual].get(i);
    y.set(i, activate(sum));
  }
}

int64_t weighted_depth(const Signature& s) {
  return element_count(s.inputs[kWeights].shape.from(2));
}

/// MatMul([batch, m, k], [batch, k, n]).
std::vector<TensorType> infer_matmul(const Signature& s) {
  s.expect_inputs(2);
  s.expect_rank(0, 3);
  s.expect_rank(1, 3);
  const TensorType& a = s.inputs[0];
  const int64_t n = s.inputs[1].shape[2];
  s.expect_type(1, {a.dtype, {a.shape[0], a.shape[2], n}});
  return {{a.dtype, {a.shape[0], a.shape[1], n}}};
}

void evaluate_matmul(const Evaluation& e) {
  const TensorRef &a = e.inputs[0], &b = e.inputs[1], &y = e.outputs[0];
  const int64_t m = a.shape[1], depth = a.shape[2], n = b.shape[2];
  const bool floats = is_float(y.dtype);
  for (int64_t i = 0, count = y.count(); i < count; ++i) {
    stop_if_interrupted(i);
    const int64_t row = i / n;
    double sum = 0;
    uint64_t integer_sum = 0;  // Unsigned, so that it wraps.
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t in_a = row * depth + k, in_b = (row / m * depth + k) * n + i % n;
      if (floats) {
        sum += a.get(in_a) * b.get(in_b);
      } else {
        integer_sum += static_cast<uint64_t>(a.get_int(in_a)) * b.get_int(in_b);
      }
    }
    floats ? y.set(i, sum) : y.set_int(i, static_cast<int64_t>(integer_sum));
  }
}

std::vector<TensorType> infer_attention(const Signature& s) {
  using namespace attention;
  s.expect_inputs(3, 4);
  for (size_t i = 0; i < s.inputs.size(); ++i) s.expect_rank(i, 3);
  const TensorType& q = s.inputs[kQueries];
  const int64_t batch = q.shape[0], m = q.shape[1];
  const int64_t n = s.inputs[kValues].shape[1], width = s.inputs[kValues].shape[2];
  s.expect_type(kKeys, {q.dtype, {batch, n, q.shape[2]}});
  s.expect_type(kValues, {q.dtype, {batch, n, width}});
  if (s.inputs.size() > kMask) s.expect_type(kMask, {q.dtype, {batch, m, n}});
  return {{q.dtype, {batch, m, width}}};
}

void evaluate_attention(const Evaluation& e) {
  using namespace attention;
  const TensorRef &q = e.inputs[kQueries], &k = e.inputs[kKeys], &v = e.inputs[kValues];
  const int64_t m = q.shape[1], depth = q.shape[2], n = k.shape[1], width = v.shape[2];
  const double scale = e.attributes.real("scale");
  const std::optional<Hiding> hiding = Hiding::of(e.attributes);
  for (int64_t row = 0; row < q.shape[0] * m; ++row) {
    stop_if_interrupted();
    const int64_t first_key = row / m * n;
    const auto mask = [&](int64_t j) {
      return e.inputs.size() > kMask ? e.inputs[kMask].get(row * n + j) : 0;
    };
    const auto score = [&](int64_t j) -> double {
      double sum = 0;
      for (int64_t d = 0; d < depth; ++d) {
        sum += q.get(row * depth + d) * k.get((first_key + j) * depth + d);
      }
      if (hiding && mask(j) <= hiding->cutoff) return std::max<double>(mask(j), hiding->fill);
      // Rounded as the Add that this stands for would: a huge mask swallows the score.
      return static_cast<float>(scale * sum + mask(j));
    };
    double largest = -INFINITY, total = 0;
    for (int64_t j = 0; j < n; ++j) largest = std::max(largest, score(j));
    for (int64_t j = 0; j < n; ++j) total += std::exp(score(j) - largest);
    bool zeroed = e.attributes.has("zero_blind");
    for (int64_t j = 0; j < n; ++j) zeroed = zeroed && mask(j) == -HUGE_VAL;
    zeroed = zeroed || (std::isnan(total) && e.attributes.has("zero_nan"));
    const TensorRef& y = e.outputs[0];
    for (int64_t c = 0; c < width; ++c) y.set(row * width + c, 0);
    for (int64_t j = 0; j < n; ++j) {
      const double weight = zeroed ? 0 : std::exp(score(j) - largest) / total;
      for (int64_t c = 0; c < width; ++c) {
        y.set(row * width + c,
              y.get(row * width + c) + weight * v.get((first_key + j) * width + c));
      }
    }
  }
}

int64_t matmul_macs(const Signature& s) { return s.inputs[0].count() * s.inputs[1].shape[2]; }

int64_t conv_macs(const Signature& s) {
  return infer_weighted<false>(s)[0].count() * weighted_depth(s);
}

int64_t transposed_conv_macs(const Signature& s) {
  const Shape& w = s.inputs[kWeights].shape;
  return s.inputs[kInput].count() * w[1] * element_count(w.from(3));
}

int64_t attention_macs(const Signature& s) {
  const Shape &q = s.inputs[attention::kQueries].shape, &v = s.inputs[attention::kValues].shape;
  return q[0] * q[1] * v[1] * (q[2] + v[2]);
}

}  // namespace

std::optional<attention::Hiding> attention::Hiding::of(const Attributes& attributes) {
  if (!attributes.has("fill") && !attributes.has("cutoff")) return std::nullopt;
  return Hiding{static_cast<float>(attributes.real("cutoff", -HUGE_VAL)),
                static_cast<float>(attributes.real("fill", -HUGE_VAL))};
}

int64_t weighted::source_pixel(const Window& window, const Shape& x, const Dims& at,
                               const Dims& tap, bool transposed) {
  int64_t pixel = 0;
  for (size_t i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    int64_t source = slide.source(at[i + 2], tap[i]);
    if (transposed) {
      const int64_t scaled = at[i + 2] - slide.source(0, tap[i]);
      source = scaled % slide.stride == 0 ? scaled / slide.stride : -1;
    }
    if (source < 0 || source >= x[i + 2]) return -1;
    pixel = pixel * x[i + 2] + source;
  }
  return pixel;
}

std::span<const Op> product_ops() {
  constexpr AxisRule kOther = AxisRule::kOther;
  static const Op table[] = {
      {"Attention", kOther, infer_attention, evaluate_attention, attention_macs},
      {"Conv", kOther, infer_weighted<false>, evaluate_weighted<false>, conv_macs},
      {"ConvTranspose", kOther, infer_weighted<true>, evaluate_weighted<true>,
       transposed_conv_macs},
      {"Linear", AxisRule::kRowwise, infer_linear, evaluate_weighted<false>, conv_macs},
      {"MatMul", kOther, infer_matmul, evaluate_matmul, matmul_macs},
  };
  return table;
}

}  // namespace edgewise
