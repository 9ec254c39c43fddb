// Primitives without inputs, whose results follow from open sizes. With numbers for sizes, they are
// folded.
#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// A small tensor whose elements are sizes, such as a shape.
struct SizeList {
  static constexpr OpKind kind = Op::kSizeList;
  TensorType type;
  Sizes values;

  void fields(Fields f) { f("dtype", type.dtype), f("shape", type.shape), f("values", values); }
  TensorTypes infer(const Signature& s) const {
    s.expect_inputs(0);
    require(type.count() == values.size(), "it needs one size for each element");
    return {type};
  }
  void evaluate(const Evaluation& e) const {
    for (int64_t i = 0; i < std::ssize(values); ++i) e.outputs[0].set_int(i, values[i]);
  }
  Regions regions(Types) const { return {}; }
};

/// 0, 1, ..., count - 1 as int64.
struct Iota {
  static constexpr OpKind kind = Op::kIota;
  Size count;

  void fields(Fields f) { f("count", count); }
  TensorTypes infer(const Signature& s) const {
    s.expect_inputs(0);
    return {{DType::kInt64, {count}}};
  }
  void evaluate(const Evaluation& e) const {
    for (int64_t i = 0, n = count; i < n; ++i) static_cast<int64_t*>(e.outputs[0].data)[i] = i;
  }
  Regions regions(Types) const { return {}; }
};

}  // namespace edgewise::ops
