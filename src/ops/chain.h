#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// Two primitives whose result in between need not be stored: a Linear or a Conv without a
/// residual, and then a Conv or a MaxPool. Its inputs are those of the first, and then the weights
/// and the bias of the second, if it has any. The rows of a Linear become the pixels of images.
///
/// Only the planner makes them, so no graph that is stored or exported has one. Its reference
/// allocates, and no plan is left to it.
struct Chain {
  static constexpr size_t kSecondWeights = 3;
  static constexpr size_t kSecondBias = 4;

  static constexpr OpKind kind = Op::kChain;
  Op first = Op::kLinear;
  Op second = Op::kMaxPool;
  /// The height and the width of what passes between them.
  Shape image;

  TensorTypes second_inputs(Types inputs) const;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
  int64_t macs(Types inputs) const;
};

}  // namespace edgewise::ops
