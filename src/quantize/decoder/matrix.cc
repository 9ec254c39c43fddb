#include "quantize/decoder/matrix.h"

#include <numeric>

#include "graph/builder.h"
#include "plan/planner.h"
#include "quantize/runner.h"

namespace edgewise::quant {

Matrix::Matrix(const Tensor& tensor, int64_t columns)
    : tensor_(tensor.dense()),
      data_(tensor_.data<float>()),
      rows_(tensor.count() / columns),
      columns_(columns),
      pitch_(columns) {}

Matrix Matrix::part(int64_t first_row, int64_t rows, int64_t first_column, int64_t columns) const {
  Matrix result = *this;
  result.data_ += first_row * pitch_ + first_column;
  result.rows_ = rows;
  result.columns_ = columns;
  return result;
}

void add_product(const Matrix& c, float scale, const Factor& a, const Factor& b,
                 const Workers& workers) {
  if (c.rows() * c.columns() * a.matrix.rows() * a.matrix.columns() == 0) return;
  Graph graph;
  Builder builder(graph);
  std::vector<const void*> inputs;
  const auto operand = [&](const Factor& factor) {
    const Matrix& m = factor.matrix;
    const int64_t pitch = m.rows() > 1 ? m[1].data() - m[0].data() : 0;
    const Layout layout = Layout::strided({m.rows(), m.columns()}, {pitch, 1});
    inputs.push_back(m[0].data());
    const ValueId stored =
        graph.add_input(std::to_string(inputs.size()), {DType::kFloat32, {layout.end_position()}});
    const ValueId x = builder.view(stored, {1, m.rows(), m.columns()}, layout);
    return factor.is_transposed ? builder.transpose(x, {0, 2, 1}) : x;
  };
  const ValueId left = operand(a), right = operand(b);
  graph.outputs = {{"product", builder.add(Op::kMatMul, {left, right})}};
  const Matrix product(c.rows(), c.columns());
  Executor(with_packed_weights(make_plan(graph, workers.backend)), workers.backend, workers.pool)
      .run(inputs, std::array<void*, 1>{product[0].data()});
  in_parallel(workers.pool, c.rows(), [&](int64_t row) {
    std::ranges::transform(c[row], product[row], c[row].begin(),
                           [=](float sum, float term) { return sum + scale * term; });
  });
}

void factor_and_solve(const Matrix& a, std::span<const float> floors, const Workers& workers) {
  constexpr int64_t kPanel = 64;
  for (int64_t first = 0; first < a.columns(); first += kPanel) {
    const int64_t width = std::min(kPanel, a.columns() - first), height = a.rows() - first;
    const Matrix panel = a.part(first, height, first, width);
    add_product(panel, -1, a.part(first, height, 0, first),
                transposed(a.part(first, width, 0, first)), workers);
    const auto solve = [&](int64_t row) {
      const std::span<float> x = panel[row];
      for (int64_t i = 0; i < std::min(width, row + 1); ++i) {
        const float rest =
            x[i] - std::transform_reduce(x.begin(), x.begin() + i, panel[i].begin(), 0.0F);
        x[i] = i == row ? std::sqrt(std::max(floors[first + i], rest)) : rest / panel[i][i];
      }
    };
    for (int64_t row = 0; row < width; ++row) solve(row);
    in_parallel(workers.pool, height - width, [&](int64_t i) { solve(width + i); });
  }
}

}  // namespace edgewise::quant
