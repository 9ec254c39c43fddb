// The linear algebra of calibration, on the backend's kernels.
#pragma once

#include "base/thread_pool.h"
#include "program/backend.h"

namespace edgewise::quant {

/// Where the work of quantizing runs.
struct Workers {
  const Backend& backend;
  ThreadPool& pool;
};

/// Some of the float32 elements of a tensor, which it keeps alive and may change.
class Matrix {
 public:
  /// Zeros.
  Matrix(int64_t rows, int64_t columns)
      : Matrix(Tensor({DType::kFloat32, {rows, columns}}), columns) {}
  /// All of `tensor`, in rows of that length.
  Matrix(const Tensor& tensor, int64_t columns);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  std::span<float> operator[](int64_t row) const {
    return {data_ + row * pitch_, static_cast<size_t>(columns_)};
  }
  Matrix part(int64_t first_row, int64_t rows, int64_t first_column, int64_t columns) const;
  Matrix part(int64_t first_row, int64_t rows) const { return part(first_row, rows, 0, columns_); }

 private:
  Tensor tensor_;
  float* data_;
  int64_t rows_, columns_, pitch_;
};

/// A factor of a product.
struct Factor {
  Factor(Matrix of, bool transposes = false) : matrix(std::move(of)), is_transposed(transposes) {}

  Matrix matrix;
  bool is_transposed;
};
inline Factor transposed(const Matrix& matrix) { return {matrix, true}; }

/// c += scale * a * b.
void add_product(const Matrix& c, float scale, const Factor& a, const Factor& b,
                 const Workers& workers);

/// The top square of `a` is a symmetric matrix, of which only the lower triangle is read. That
/// becomes its Cholesky factor L, and each further row r becomes the x for which L x = r. A pivot
/// is never less than its `floors`.
void factor_and_solve(const Matrix& a, std::span<const float> floors, const Workers& workers);

}  // namespace edgewise::quant
