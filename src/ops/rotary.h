#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// Rotary(x [tokens, heads, depth], cos [tokens, turned], sin [tokens, turned]) turns pairs among
/// the first `turned` features of each head, and keeps the others.
///
///     y[i] = x[i] * cos[i] -+ x[partner of i] * sin[i]
///
/// The sign is minus for the first of a pair.
struct Rotary {
  static constexpr OpKind kind = Op::kRotary;
  /// Whether partners are neighbours. Otherwise they are turned / 2 apart.
  bool interleaved = false;

  int64_t partner(int64_t i, int64_t turned) const {
    return interleaved ? i ^ 1 : (i + turned / 2) % turned;
  }

  void fields(Fields f) { f("interleaved", interleaved); }

  TensorTypes infer(const Signature& s) const {
    s.expect_inputs(3);
    s.expect_rank(0, 3);
    s.expect_rank(1, 2);
    const TensorType& x = s.inputs[0];
    const Size turned = s.inputs[1].shape[1];
    require(turned % 2 == 0 && turned <= x.shape[2], "it cannot turn {} features", turned);
    for (const size_t i : {1, 2}) s.expect_type(i, {x.dtype, {x.shape[0], turned}});
    return {x};
  }

  void evaluate(const Evaluation& e) const {
    const TensorRef &x = e.inputs[0], &cos = e.inputs[1], &sin = e.inputs[2];
    const int64_t heads = x.shape[1], depth = x.shape[2], turned = cos.shape[1];
    for (int64_t at = 0, count = x.count(); at < count; ++at) {
      const int64_t i = at % depth, angle = at / depth / heads * turned + i;
      double y = x.get(at);
      if (i < turned) {
        const int64_t other = partner(i, turned);
        y = y * cos.get(angle) + (other > i ? -1 : 1) * x.get(at - i + other) * sin.get(angle);
      }
      e.outputs[0].set(at, y);
    }
  }

  Regions regions(Types) const { return {{0, 1}, same_axes(1), same_axes(1)}; }
};

}  // namespace edgewise::ops
