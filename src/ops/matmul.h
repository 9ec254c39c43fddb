// Primitives that multiply two activations.
#pragma once

#include "ops/op.h"

namespace edgewise {

/// MatMul([batch, m, k], [batch, k, n]).
struct ops::MatMul {
  static constexpr OpKind kind = Op::kMatMul;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {{0, 1}, {0, Reach::kWhole, 2}}; }
  int64_t macs(Types inputs) const { return inputs[0].count() * inputs[1].shape[2]; }
};

/// The inputs of Attention.
namespace attention {

inline constexpr size_t kQueries = 0;  ///< [batch, m, depth]
inline constexpr size_t kKeys = 1;     ///< [batch, n, depth]
inline constexpr size_t kValues = 2;   ///< [batch, n, width]
inline constexpr size_t kMask = 3;     ///< [batch, m, n], and optional

/// What `fill` and `cutoff` have in common: a mask of at most `cutoff` is not added to the score,
/// but replaces it, after being raised to `fill`. So it hides a NaN too, as a Where does.
struct Hiding {
  float cutoff;
  float fill;
};

}  // namespace attention

/// softmax(scale * queries * keys^T + mask) * values, for each item of a batch.
struct ops::Attention {
  static constexpr OpKind kind = Op::kAttention;
  double scale = 1;
  /// The score wherever the mask is minus infinity.
  std::optional<double> fill;
  /// Where the mask is at most this, it is the score itself. Not with `fill`.
  std::optional<double> cutoff;
  /// A softmax that would be NaN is zero.
  bool zero_nan = false;
  /// The softmax is zero for a query whose mask is minus infinity throughout.
  bool zero_blind = false;

  std::optional<attention::Hiding> hiding() const;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {{0, 1}, same_axes(1), {0, Reach::kWhole, 2}, {0, 1}}; }
  int64_t macs(Types inputs) const;
};

}  // namespace edgewise
