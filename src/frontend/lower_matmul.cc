// MatMul, Gemm and Einsum, which all reach Linear or MatMul.
#include "frontend/einsum.h"
#include "frontend/lowering.h"

namespace edgewise::onnx {
namespace {

ValueId swap_last_axes(Builder& b, ValueId x) {
  Dims order = all_axes(b.type(x).rank());
  require(order.size() >= 2, "{} is not a matrix", to_string(b.type(x)));
  std::swap(order[order.size() - 2], order.back());
  return b.transpose(x, order);
}

bool is_weight_matrix(const Builder& b, ValueId x) {
  const Shape& shape = b.shape(x);
  return b.graph().constant(x) != nullptr && is_float(b.dtype(x)) &&
         element_count(shape.before(shape.size() - 2)) == 1;
}

/// NumPy's matmul, for operands of two or more dimensions.
ValueId multiply_matrices(Builder& b, ValueId left, ValueId right) {
  const Shape &l = b.shape(left), &r = b.shape(right);
  const int64_t m = l[l.size() - 2], k = l.back(), n = r.back();
  if (r[r.size() - 2] != k) fail("cannot multiply {} by {}", to_string(l), to_string(r));
  if (is_weight_matrix(b, left) && b.graph().constant(right) == nullptr) {
    return swap_last_axes(b,
                          multiply_matrices(b, swap_last_axes(b, right), swap_last_axes(b, left)));
  }

  const Shape batch =
      broadcast_shapes(Shape(l.before(l.size() - 2)), Shape(r.before(r.size() - 2)));
  const int64_t count = element_count(batch);
  const auto batch_of = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.append(Shape{rows, columns});
    return shape;
  };
  ValueId product = 0;
  if (is_weight_matrix(b, right)) {
    product = b.add(Op::kLinear, {b.reshape(left, {count * m, k}),
                                  b.reshape(swap_last_axes(b, right), {1, n, k}),
                                  b.filled({b.dtype(left), {n}}, 0)});
  } else if (element_count(r.before(r.size() - 2)) == 1) {
    product = b.add(Op::kMatMul, {b.reshape(left, {1, count * m, k}), b.reshape(right, {1, k, n})});
  } else {
    product = b.add(Op::kMatMul, {b.reshape(b.broadcast(left, batch_of(m, k)), {count, m, k}),
                                  b.reshape(b.broadcast(right, batch_of(k, n)), {count, k, n})});
  }
  return b.reshape(product, batch_of(m, n));
}

Outputs lower_matmul(const Site& s) {
  require(s.rank(0) > 0 && s.rank(1) > 0, "it cannot multiply scalars");
  const bool row = s.rank(0) == 1, column = s.rank(1) == 1;
  const ValueId product =
      multiply_matrices(s.b, row ? s.b.reshape(s.input(0), {1, s.shape(0)[0]}) : s.input(0),
                        column ? s.b.reshape(s.input(1), {s.shape(1)[0], 1}) : s.input(1));
  Shape shape = s.b.shape(product);
  if (row) shape.erase(shape.size() - 2);
  if (column) shape.pop_back();
  return {s.b.reshape(product, shape)};
}

Outputs lower_gemm(const Site& s) {
  require(s.rank(0) == 2 && s.rank(1) == 2, "A and B must be matrices");
  const auto matrix = [&](size_t i, std::string_view transposed) {
    return s.flag(transposed) ? swap_last_axes(s.b, s.input(i)) : s.input(i);
  };
  const auto scaled = [&](ValueId x, std::string_view name) {
    const double factor = s.attributes().real(name, 1);
    return factor == 1 ? x : s.b.with_scalar(Op::kMul, x, factor);
  };
  const ValueId y =
      scaled(multiply_matrices(s.b, matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (!s.has(2) || s.attributes().real("beta", 1) == 0) return {y};
  return {s.b.add(Op::kAdd, {y, s.b.broadcast(scaled(s.input(2), "beta"), s.b.shape(y))})};
}

Outputs lower_einsum(const Site& s) {
  return {einsum(s.b, s.attributes().text("equation"), s.all_inputs(), multiply_matrices)};
}

}  // namespace

std::span<const Lowering> product_lowerings() {
  static const Lowering table[] = {
      {"Einsum", lower_einsum},
      {"Gemm", lower_gemm},
      {"MatMul", lower_matmul},
  };
  return table;
}

}  // namespace edgewise::onnx
