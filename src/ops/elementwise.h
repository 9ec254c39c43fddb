// Primitives whose operands all have one shape. Broadcasting is a view, not their business.
#pragma once

#include "ops/activation.h"

namespace edgewise::ops {

struct Binary {
  OpKind kind;
  Activation activation;

  void fields(Fields f) { activation.fused_fields(f); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// Cast converts values, and BitCast keeps bits.
struct Cast {
  OpKind kind = Op::kCast;
  DType to = DType::kFloat32;

  void fields(Fields f) { f("to", to); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

struct Where {
  static constexpr OpKind kind = Op::kWhere;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

}  // namespace edgewise::ops
