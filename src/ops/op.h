#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/attributes.h"
#include "base/tensor.h"

namespace edgewise {

using Types = std::span<const TensorType>;

/// What a shape rule sees. It throws an Error if anything is wrong with it.
struct Signature {
  const Attributes& attributes;
  Types inputs;

  void expect_inputs(size_t least, size_t most) const;
  void expect_inputs(size_t count) const { expect_inputs(count, count); }
  void expect_rank(size_t input, size_t rank) const;
  void expect_type(size_t input, const TensorType& type) const;
};

/// What a reference evaluation sees. The signature has passed the shape rule.
struct Evaluation {
  const Attributes& attributes;
  std::span<const TensorRef> inputs;
  std::span<const TensorRef> outputs;
};

/// How an operator's output axes relate to those of its inputs.
enum class AxisRule : uint8_t {
  kElementwise,  ///< All operands have one shape, and each position stands alone.
  kRowwise,      ///< Input 0 and the output are matrices, and each row stands alone.
  kOther,
};

/// A primitive of the canonical graph.
struct Op {
  std::string_view name;
  AxisRule axes;
  std::function<std::vector<TensorType>(const Signature&)> infer;
  /// Plain, exact and slow: the constant folder, the test oracle and the kernel of last resort.
  /// It does not allocate, except for a Chain, which is never left to it.
  std::function<void(const Evaluation&)> evaluate;
  /// How many multiply-accumulates it stands for. Only products have this.
  std::function<int64_t(const Signature&)> macs = nullptr;
};

/// Throws if there is none.
const Op& find_op(std::string_view name);

// Each family of operators has one file, which ends in its table.
std::span<const Op> chain_ops();
std::span<const Op> custom_ops();
std::span<const Op> elementwise_ops();
std::span<const Op> index_ops();
std::span<const Op> movement_ops();
std::span<const Op> product_ops();
std::span<const Op> quantized_ops();
std::span<const Op> recurrent_ops();
std::span<const Op> resize_ops();
std::span<const Op> row_ops();
std::span<const Op> pool_ops();
std::span<const Op> sampling_ops();
std::span<const Op> selection_ops();

}  // namespace edgewise
