// Primitives that work along each row of a matrix. A view brings any other axes there.
#include <cmath>
#include <utility>

#include "base/interrupt.h"
#include "ops/index.h"

namespace edgewise {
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

double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }

double row_mean(const TensorRef& x, int64_t row) {
  return fold_row(x, row, 0.0, std::plus<>()) / static_cast<double>(x.shape[1]);
}

/// [rows, n] to [rows, 1].
template <bool Index = false>
std::vector<TensorType> infer_reduction(const Signature& s) {
  s.expect_inputs(1);
  s.expect_rank(0, 2);
  const TensorType& x = s.inputs[0];
  require(x.shape[1] > 0 || (is_float(x.dtype) && !Index), "it cannot reduce an empty dimension");
  return {{Index ? DType::kInt64 : x.dtype, {x.shape[0], 1}}};
}

/// `real` and `integer` each give the result for one row.
Op reduction(std::string_view name, double (*real)(const TensorRef&, int64_t),
             int64_t (*integer)(const TensorRef&, int64_t)) {
  return {name, AxisRule::kRowwise, infer_reduction<>, [real, integer](const Evaluation& e) {
            const TensorRef &x = e.inputs[0], &y = e.outputs[0];
            for (int64_t row = 0; row < x.shape[0]; ++row) {
              is_float(x.dtype) ? y.set(row, real(x, row)) : y.set_int(row, integer(x, row));
            }
          }};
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
void evaluate_arg(const Evaluation& e) {
  const bool prefer_last = e.attributes.integer("last", 0) != 0;
  for (int64_t row = 0; row < e.inputs[0].shape[0]; ++row) {
    e.outputs[0].set_int(row, best_index<Largest>(e.inputs[0], row, prefer_last));
  }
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
double row_max(const TensorRef& x, int64_t row) { return fold_row(x, row, -HUGE_VAL, larger); }
double row_min(const TensorRef& x, int64_t row) { return fold_row(x, row, HUGE_VAL, smaller); }
double row_product(const TensorRef& x, int64_t row) {
  return fold_row(x, row, 1.0, std::multiplies<>());
}

std::vector<TensorType> infer_same_matrix(const Signature& s) {
  s.expect_inputs(1);
  s.expect_rank(0, 2);
  return {s.inputs[0]};
}

template <bool Log>
void evaluate_softmax(const Evaluation& e) {
  const TensorRef& x = e.inputs[0];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const double largest = row_max(x, row);
    const double total =
        fold_row(x, row, 0.0, [&](double sum, double v) { return sum + std::exp(v - largest); });
    for (int64_t i = row * x.shape[1], end = i + x.shape[1]; i < end; ++i) {
      const double shifted = x.get(i) - largest;
      e.outputs[0].set(i, Log ? shifted - std::log(total) : std::exp(shifted) / total);
    }
  }
}

/// Running sums or products. With "exclusive", each leaves out its own element.
template <template <typename> typename Combine, int Neutral>
void evaluate_running(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &y = e.outputs[0];
  const bool exclusive = e.attributes.integer("exclusive", 0) != 0, floats = is_float(x.dtype);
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

/// Det([batch, n, n]) gives [batch], and its workspace as a second output.
std::vector<TensorType> infer_determinant(const Signature& s) {
  s.expect_inputs(1);
  s.expect_rank(0, 3);
  const TensorType& x = s.inputs[0];
  require(x.shape[1] == x.shape[2], "the matrices must be square");
  return {{x.dtype, {x.shape[0]}}, {DType::kFloat64, Shape(x.shape.from(1))}};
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

void evaluate_determinant(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &matrix = e.outputs[1];
  const int64_t n = x.shape[1];
  for (int64_t item = 0; item < x.shape[0]; ++item) {
    for (int64_t i = 0; i < n * n; ++i) matrix.set(i, x.get(item * n * n + i));
    e.outputs[0].set(item, determinant(static_cast<double*>(matrix.data), n));
  }
}

/// LayerNorm(x, scale, bias), with a scale and a bias for each column.
std::vector<TensorType> infer_layer_norm(const Signature& s) {
  s.expect_inputs(3);
  s.expect_rank(0, 2);
  const TensorType& x = s.inputs[0];
  s.expect_type(1, {x.dtype, {x.shape[1]}});
  s.expect_type(2, {x.dtype, {x.shape[1]}});
  return {x};
}

void evaluate_layer_norm(const Evaluation& e) {
  const TensorRef &x = e.inputs[0], &scale = e.inputs[1], &bias = e.inputs[2];
  const int64_t n = x.shape[1];
  const double epsilon = e.attributes.real("epsilon");
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const double mean = row_mean(x, row);
    const double squares =
        fold_row(x, row, 0.0, [&](double sum, double v) { return sum + (v - mean) * (v - mean); });
    const double deviation = std::sqrt(squares / static_cast<double>(n) + epsilon);
    for (int64_t i = 0; i < n; ++i) {
      const double normal = (x.get(row * n + i) - mean) / deviation;
      e.outputs[0].set(row * n + i, normal * scale.get(i) + bias.get(i));
    }
  }
}

}  // namespace

std::span<const Op> row_ops() {
  constexpr AxisRule kRowwise = AxisRule::kRowwise;
  static const Op table[] = {
      reduction("ReduceMax", row_max, best_integer<true>),
      reduction("ReduceMean", row_mean, integer_mean),
      reduction("ReduceMin", row_min, best_integer<false>),
      reduction("ReduceProd", row_product, integer_product),
      reduction("ReduceSum", row_sum, integer_sum),
      {"ArgMax", kRowwise, infer_reduction<true>, evaluate_arg<true>},
      {"ArgMin", kRowwise, infer_reduction<true>, evaluate_arg<false>},
      {"CumProd", AxisRule::kOther, infer_same_matrix, evaluate_running<std::multiplies, 1>},
      {"CumSum", AxisRule::kOther, infer_same_matrix, evaluate_running<std::plus, 0>},
      {"Det", AxisRule::kOther, infer_determinant, evaluate_determinant},
      {"LayerNorm", kRowwise, infer_layer_norm, evaluate_layer_norm},
      {"LogSoftmax", kRowwise, infer_same_matrix, evaluate_softmax<true>},
      {"Softmax", kRowwise, infer_same_matrix, evaluate_softmax<false>},
  };
  return table;
}

}  // namespace edgewise
