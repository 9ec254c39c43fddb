#include "ops/rows.h"

#include "base/interrupt.h"
#include "ops/elements.h"

namespace edgewise::ops {
namespace {

/// Folds row `row` of `x`, read as T.
template <typename T, typename Combine>
T fold_row(const TensorRef& x, int64_t row, T value, const Combine& combine) {
  for (int64_t i = row * x.shape[1], end = i + x.shape[1]; i < end; ++i) {
    if constexpr (std::is_integral_v<T>) {
      value = combine(value, x.get_int(i));
    } else {
      value = combine(value, x.get(i));
    }
  }
  return value;
}

TensorType reduced(const Signature& s, bool gives_index) {
  const TensorType& x = s.only_input(2);
  require((is_float(x.dtype) && !gives_index) || x.shape[1] > 0,
          "it cannot reduce an empty dimension");
  return {gives_index ? DType::kInt64 : x.dtype, {x.shape[0], 1}};
}

template <bool Largest>
int64_t best_index(const TensorRef& x, int64_t row, bool prefer_last) {
  const auto precedes = [&](int64_t a, int64_t b) {
    if (Largest) std::swap(a, b);
    return is_less(x, a, b);
  };
  const int64_t first = row * x.shape[1];
  int64_t best = first;
  for (int64_t i = first; i < first + x.shape[1]; ++i) {
    if (prefer_last ? !precedes(best, i) : precedes(i, best)) best = i;
  }
  return best - first;
}

template <bool Largest>
int64_t best_integer(const TensorRef& x, int64_t row) {
  return x.get_int(row * x.shape[1] + best_index<Largest>(x, row, false));
}

// Integer sums and products are unsigned, so that they wrap.
int64_t integer_sum(const TensorRef& x, int64_t row) {
  return static_cast<int64_t>(fold_row(x, row, uint64_t{0}, std::plus<uint64_t>()));
}
int64_t integer_product(const TensorRef& x, int64_t row) {
  return static_cast<int64_t>(fold_row(x, row, uint64_t{1}, std::multiplies<uint64_t>()));
}
int64_t integer_mean(const TensorRef& x, int64_t row) { return integer_sum(x, row) / x.shape[1]; }

double row_sum(const TensorRef& x, int64_t row) { return fold_row(x, row, 0.0, std::plus<>()); }
double row_mean(const TensorRef& x, int64_t row) {
  return row_sum(x, row) / static_cast<double>(x.shape[1]);
}
double row_max(const TensorRef& x, int64_t row) {
  return fold_row(x, row, -HUGE_VAL, larger_of<double>);
}
double row_min(const TensorRef& x, int64_t row) {
  return fold_row(x, row, HUGE_VAL, smaller_of<double>);
}
double row_product(const TensorRef& x, int64_t row) {
  return fold_row(x, row, 1.0, std::multiplies<>());
}

/// Each gives the result for one row.
struct Reducer {
  OpKind kind;
  double (*real)(const TensorRef&, int64_t);
  int64_t (*integer)(const TensorRef&, int64_t);
};

constexpr Reducer kReducers[] = {{Op::kReduceMax, row_max, best_integer<true>},
                                 {Op::kReduceMean, row_mean, integer_mean},
                                 {Op::kReduceMin, row_min, best_integer<false>},
                                 {Op::kReduceProd, row_product, integer_product},
                                 {Op::kReduceSum, row_sum, integer_sum}};
static_assert(covers<Reduce>(kReducers), "each Reduce in ops/table.h needs a line here");

template <template <typename> typename Combine, int Neutral>
void accumulate(const Evaluation& e, bool exclusive) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const bool floats = is_float(x.dtype);
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    double real = Neutral;
    uint64_t integer = Neutral;
    for (int64_t i = row * x.shape[1], end = i + x.shape[1]; i < end; ++i) {
      if (floats) {
        const double before = std::exchange(real, Combine<double>()(real, x.get(i)));
        y.set(i, exclusive ? before : real);
      } else {
        const uint64_t before = std::exchange(integer, Combine<uint64_t>()(integer, x.get_int(i)));
        y.set_int(i, static_cast<int64_t>(exclusive ? before : integer));
      }
    }
  }
}

/// Gaussian elimination with partial pivoting, in place.
double determinant(double* a, int64_t n) {
  double result = 1;
  for (int64_t k = 0; k < n && result != 0; ++k) {
    stop_if_interrupted(k);
    int64_t pivot = k;
    for (int64_t i = k; i < n; ++i) {
      if (!(std::abs(a[i * n + k]) <= std::abs(a[pivot * n + k]))) pivot = i;
    }
    if (pivot != k) std::swap_ranges(a + k * n, a + (k + 1) * n, a + pivot * n);
    result *= pivot == k ? a[k * n + k] : -a[k * n + k];
    for (int64_t i = k + 1; i < n && result != 0; ++i) {
      const double factor = a[i * n + k] / a[k * n + k];
      for (int64_t j = k; j < n; ++j) a[i * n + j] -= factor * a[k * n + j];
    }
  }
  return result;
}

}  // namespace

TensorTypes Reduce::infer(const Signature& s) const { return {reduced(s, false)}; }

void Reduce::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const Reducer& reducer = *std::ranges::find(kReducers, kind, &Reducer::kind);
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    is_float(x.dtype) ? y.set(row, reducer.real(x, row)) : y.set_int(row, reducer.integer(x, row));
  }
}

TensorTypes ArgReduce::infer(const Signature& s) const { return {reduced(s, true)}; }

void ArgReduce::evaluate(const Evaluation& e) const {
  const auto best = kind == Op::kArgMax ? best_index<true> : best_index<false>;
  for (int64_t row = 0; row < e.inputs[0].shape[0]; ++row) {
    e.outputs[0].set_int(row, best(e.inputs[0], row, last));
  }
}

void Softmax::evaluate(const Evaluation& e) const {
  const TensorRef& x = e.inputs[0];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const double largest = row_max(x, row);
    const double total =
        fold_row(x, row, 0.0, [&](double sum, double v) { return sum + std::exp(v - largest); });
    for (int64_t i = row * x.shape[1], end = i + x.shape[1]; i < end; ++i) {
      const double shifted = x.get(i) - largest;
      e.outputs[0].set(
          i, kind == Op::kLogSoftmax ? shifted - std::log(total) : std::exp(shifted) / total);
    }
  }
}

void Cumulative::evaluate(const Evaluation& e) const {
  (kind == Op::kCumSum ? accumulate<std::plus, 0> : accumulate<std::multiplies, 1>)(e, exclusive);
}

TensorTypes Det::infer(const Signature& s) const {
  const TensorType& x = s.only_input(3);
  require(agree(x.shape[1], x.shape[2]), "the matrices must be square");
  return {{x.dtype, {x.shape[0]}}, {DType::kFloat64, Shape(x.shape.from(1))}};
}

void Det::evaluate(const Evaluation& e) const {
  const TensorRef &x = e.inputs[0], &matrix = e.outputs[1];
  const int64_t n = x.shape[1];
  for (int64_t item = 0; item < x.shape[0]; ++item) {
    for (int64_t i = 0; i < n * n; ++i) matrix.set(i, x.get(item * n * n + i));
    e.outputs[0].set(item, determinant(static_cast<double*>(matrix.data), n));
  }
}

TensorTypes LayerNorm::infer(const Signature& s) const {
  s.expect_inputs(3);
  s.expect_rank(0, 2);
  const TensorType& x = s.inputs[0];
  s.expect_type(1, {x.dtype, {x.shape[1]}});
  s.expect_type(2, {x.dtype, {x.shape[1]}});
  return {x};
}

static void normalize(const Evaluation& e, double epsilon, bool centres) {
  const TensorRef &x = e.inputs[0], &scale = e.inputs[1], &bias = e.inputs[2];
  const int64_t n = x.shape[1];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const double mean = centres ? row_mean(x, row) : 0;
    const double squares =
        fold_row(x, row, 0.0, [&](double sum, double v) { return sum + (v - mean) * (v - mean); });
    const double deviation = std::sqrt(squares / static_cast<double>(n) + epsilon);
    for (int64_t i = 0; i < n; ++i) {
      const double normal = (x.get(row * n + i) - mean) / deviation;
      e.outputs[0].set(row * n + i, normal * scale.get(i) + bias.get(i));
    }
  }
}

void LayerNorm::evaluate(const Evaluation& e) const { normalize(e, epsilon, true); }
void RmsNorm::evaluate(const Evaluation& e) const { normalize(e, epsilon, false); }

}  // namespace edgewise::ops
