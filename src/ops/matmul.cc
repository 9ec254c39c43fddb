#include "ops/matmul.h"

#include <cmath>

#include "base/interrupt.h"

namespace edgewise::ops {

TensorTypes MatMul::infer(const Signature& s) const {
  s.expect_inputs(2);
  s.expect_rank(0, 3);
  s.expect_rank(1, 3);
  const TensorType& a = s.inputs[0];
  const Size n = s.inputs[1].shape[2];
  s.expect_type(1, {a.dtype, {a.shape[0], a.shape[2], n}});
  return {{a.dtype, {a.shape[0], a.shape[1], n}}};
}

void MatMul::evaluate(const Evaluation& e) const {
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

TensorTypes Attention::infer(const Signature& s) const {
  using namespace attention;
  s.expect_inputs(3, 4);
  for (size_t i = 0; i < s.inputs.size(); ++i) s.expect_rank(i, 3);
  const TensorType& q = s.inputs[kQueries];
  const Size batch = q.shape[0], m = q.shape[1];
  const Size n = s.inputs[kValues].shape[1], width = s.inputs[kValues].shape[2];
  s.expect_type(kKeys, {q.dtype, {batch, n, q.shape[2]}});
  s.expect_type(kValues, {q.dtype, {batch, n, width}});
  if (s.inputs.size() > kMask) s.expect_type(kMask, {q.dtype, {batch, m, n}});
  return {{q.dtype, {batch, m, width}}};
}

void Attention::evaluate(const Evaluation& e) const {
  using namespace attention;
  const TensorRef &q = e.inputs[kQueries], &k = e.inputs[kKeys], &v = e.inputs[kValues];
  const int64_t m = q.shape[1], depth = q.shape[2], n = k.shape[1], width = v.shape[2];
  const std::optional<Hiding> hidden = hiding();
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
      if (hidden && mask(j) <= hidden->cutoff) return std::max<double>(mask(j), hidden->fill);
      // Rounded as the Add that this stands for would: a huge mask swallows the score.
      return static_cast<float>(scale * sum + mask(j));
    };
    double largest = -INFINITY, total = 0;
    for (int64_t j = 0; j < n; ++j) largest = std::max(largest, score(j));
    for (int64_t j = 0; j < n; ++j) total += std::exp(score(j) - largest);
    bool zeroed = zero_blind;
    for (int64_t j = 0; j < n; ++j) zeroed = zeroed && mask(j) == -HUGE_VAL;
    zeroed = zeroed || (std::isnan(total) && zero_nan);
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

int64_t Attention::macs(Types inputs) const {
  const Shape &q = inputs[attention::kQueries].shape, &v = inputs[attention::kValues].shape;
  return q[0] * q[1] * v[1] * (q[2] + v[2]);
}

std::optional<attention::Hiding> Attention::hiding() const {
  if (!fill && !cutoff) return std::nullopt;
  return {{static_cast<float>(cutoff.value_or(-HUGE_VAL)),
           static_cast<float>(fill.value_or(-HUGE_VAL))}};
}

void Attention::fields(Fields f) {
  f("scale", scale);
  f.optional("fill", fill), f.optional("cutoff", cutoff);
  f.optional("zero_nan", zero_nan), f.optional("zero_blind", zero_blind);
}

}  // namespace edgewise::ops
