#include "ops/blocks.h"

#include "base/float16.h"
#include "base/interrupt.h"

namespace edgewise {
namespace {

/// The shape of the matrix whose codes are input `first`.
Shape block_matrix(const Signature& s, size_t first, int64_t bits) {
  require(bits == 4 || bits == 8, "its weights cannot have {} bits", bits);
  s.expect_rank(first + 1, 2);
  const Shape& scales = s.inputs[first + 1].shape;
  s.expect_type(first, {DType::kUint8, {scales[0], scales[1] * blocks::kSize * bits / 8}});
  s.expect_type(first + 1, {DType::kFloat16, scales});
  s.expect_type(first + 2, {DType::kFloat32, {scales[0]}});
  return {scales[0], scales[1] * blocks::kSize};
}

/// Reads block weights by their row-major index.
class BlockReader {
 public:
  BlockReader(std::span<const TensorRef> operands, int64_t bits)
      : codes_(static_cast<const uint8_t*>(operands[0].data)),
        scales_(static_cast<const uint16_t*>(operands[1].data)),
        factors_(static_cast<const float*>(operands[2].data)),
        depth_(operands[1].shape[1] * blocks::kSize),
        bits_(bits) {}

  int64_t depth() const { return depth_; }
  float operator()(int64_t row, int64_t k) const {
    const int64_t i = row * depth_ + k;
    const int code = bits_ == 8 ? codes_[i] - 128 : (codes_[i / 2] >> (i % 2 * 4) & 15) - 8;
    return static_cast<float>(code) * (float16_value(scales_[i / blocks::kSize]) * factors_[row]);
  }

 private:
  const uint8_t* codes_;
  const uint16_t* scales_;
  const float* factors_;
  int64_t depth_, bits_;
};

double block_dot(const float* x, const BlockReader& weights, int64_t row) {
  double total = 0;
  for (int64_t first = 0; first < weights.depth(); first += blocks::kSize) {
    float largest = blocks::kLeastLargest;
    for (const float value : std::span(x + first, blocks::kSize)) {
      if (!std::isfinite(value)) return NAN;
      largest = std::max(largest, std::abs(value));
    }
    double sum = 0;
    for (int64_t k = first; k < first + blocks::kSize; ++k) {
      sum += static_cast<double>(std::nearbyint(x[k] * (127 / largest))) * weights(row, k);
    }
    total += sum * (largest / 127);
  }
  return total;
}

}  // namespace

blocks::Weights blocks::with_scales(Tensor codes, const Tensor& scales) {
  const int64_t rows = scales.shape()[0], count = scales.shape()[1];
  const Tensor dense = scales.dense();
  Weights weights = {std::move(codes), Tensor({DType::kFloat16, scales.shape()}),
                     Tensor({DType::kFloat32, {rows}})};
  for (int64_t row = 0; row < rows; ++row) {
    const std::span given(dense.data<float>() + row * count, count);
    float largest = 0x1p-100F;
    for (const float scale : given) largest = std::max(largest, std::abs(scale));
    // A power of two, so that scales which are float16 already stay as they are.
    const float factor = std::ldexp(1.0F, std::min(std::ilogb(largest), 127) - 14);
    weights[2].data<float>()[row] = factor;
    std::ranges::transform(given, weights[1].data<uint16_t>() + row * count,
                           [&](float scale) { return float16_bits(scale / factor); });
  }
  return weights;
}

TensorTypes ops::DequantizeBlocks::infer(const Signature& s) const {
  s.expect_inputs(3);
  return {{DType::kFloat32, block_matrix(s, 0, bits)}};
}

void ops::DequantizeBlocks::evaluate(const Evaluation& e) const {
  const BlockReader weights(e.inputs, bits);
  auto* next = static_cast<float*>(e.outputs[0].data);
  for (int64_t row = 0, rows = e.outputs[0].shape[0]; row < rows; ++row) {
    for (int64_t k = 0; k < weights.depth(); ++k) *next++ = weights(row, k);
  }
}

TensorTypes ops::BlockLinear::infer(const Signature& s) const {
  using namespace blocks;
  s.expect_inputs(kBias + 1, gated ? kBias + 1 : kResidual + 1);
  s.expect_rank(0, 2);
  const Shape matrix = block_matrix(s, kCodes, bits);
  s.expect_type(0, {DType::kFloat32, {s.inputs[0].shape[0], matrix[1]}});
  s.expect_type(kBias, {DType::kFloat32, {matrix[0]}});
  require(!gated || matrix[0] % 2 == 0, "its rows are not two halves");
  const TensorType y{DType::kFloat32, {s.inputs[0].shape[0], matrix[0] / (gated ? 2 : 1)}};
  if (s.inputs.size() > kResidual) s.expect_type(kResidual, y);
  return {y};
}

void ops::BlockLinear::evaluate(const Evaluation& e) const {
  using namespace blocks;
  const BlockReader weights(e.inputs.subspan(kCodes), bits);
  const TensorRef& y = e.outputs[0];
  const int64_t width = y.shape[1];
  for (int64_t i = 0, count = y.count(); i < count; ++i) {
    stop_if_interrupted(i);
    const float* x = static_cast<const float*>(e.inputs[0].data) + i / width * weights.depth();
    const auto sum = [&](int64_t row) {
      return block_dot(x, weights, row) + e.inputs[kBias].get(row);
    };
    const double residual = e.inputs.size() > kResidual ? e.inputs[kResidual].get(i) : 0;
    y.set(i, activation(sum(i % width) + residual) * (gated ? sum(width + i % width) : 1));
  }
}

int64_t ops::Embedding::checked_row(int64_t index, int64_t rows) {
  require(index >= -rows && index < rows, "index {} is out of range for {} rows", index, rows);
  return index < 0 ? index + rows : index;
}

TensorTypes ops::Embedding::infer(const Signature& s) const {
  s.expect_inputs(bits == 32 ? 2 : 4);
  const Size count = s.inputs[0].count();
  s.expect_type(0, {DType::kInt64, {count}});
  if (bits != 32) return {{DType::kFloat32, {count, block_matrix(s, blocks::kCodes, bits)[1]}}};
  s.expect_rank(1, 3);
  const Shape& table = s.inputs[1].shape;
  s.expect_type(1, {DType::kFloat32, {1, table[1], table[2]}});
  return {{DType::kFloat32, {count, table[2]}}};
}

void ops::Embedding::evaluate(const Evaluation& e) const {
  const TensorRef &table = e.inputs[1], &y = e.outputs[0];
  const int64_t depth = y.shape[1];
  for (int64_t i = 0, count = y.count(); i < count; ++i) {
    const int64_t row =
        checked_row(e.inputs[0].get_int(i / depth), table.shape[bits == 32 ? 1 : 0]);
    y.set(i, bits == 32 ? table.get(row * depth + i % depth)
                        : BlockReader(e.inputs.subspan(1), bits)(row, i % depth));
  }
}

}  // namespace edgewise
