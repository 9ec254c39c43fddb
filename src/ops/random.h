#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// float32 noise, either uniform in [0, 1) or standard normal. Each element follows from its index,
/// the seed of the run, and the input: an int64 that tells the random nodes of a model apart.
struct Random {
  static constexpr OpKind kind = Op::kRandom;
  Shape shape;
  bool is_normal = false;

  void fields(Fields f) { f("shape", shape), f("normal", is_normal); }
  TensorTypes infer(const Signature& s) const {
    s.expect_inputs(1);
    s.expect_type(0, {DType::kInt64, {}});
    return {{DType::kFloat32, shape}};
  }
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

}  // namespace edgewise::ops
