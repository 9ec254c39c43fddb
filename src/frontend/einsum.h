#pragma once

#include <span>
#include <string_view>

#include "graph/builder.h"

namespace edgewise::onnx {

using MatrixProduct = ValueId (*)(Builder&, ValueId left, ValueId right);

/// Spells an Einstein summation as views, sums and batched matrix products, from left to right.
ValueId einsum(Builder& b, std::string_view equation, std::span<const ValueId> operands,
               MatrixProduct multiply);

}  // namespace edgewise::onnx
