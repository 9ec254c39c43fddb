// Primitives that choose elements by their values, and give their indices.
//
// Where the data decides how many there are, the result has the largest size that it could have,
// with zeros at its end, and a second output counts the rest. A last output may be a workspace,
// since a reference does not allocate.
#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// TopIndices([rows, n]) gives where the k largest or smallest elements of each row are. The best
/// comes first, and the earlier of two that are equal.
struct TopIndices {
  static constexpr OpKind kind = Op::kTopIndices;
  Size k = 1;
  bool largest = true;

  void fields(Fields f) { f("k", k), f("largest", largest); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {same_axes(1)}; }
};

/// NonZero(x) gives coordinates [rank, count of x], and how many are real.
struct NonZero {
  static constexpr OpKind kind = Op::kNonZero;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// Unique([n, length]) gives the first index of each distinct row, how many there are, which of
/// them each row is, how often each occurs, and a workspace.
struct Unique {
  static constexpr OpKind kind = Op::kUnique;
  /// They come in ascending order, and not as they first occur.
  bool sorted = true;

  void fields(Fields f) { f("sorted", sorted); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

/// NonMaxSuppression(boxes [batch, n, 4], scores [batch, classes, n], IoU threshold, score
/// threshold) gives triples of item, class and box, how many are real, and a workspace.
struct NonMaxSuppression {
  static constexpr OpKind kind = Op::kNonMaxSuppression;
  /// How many boxes of each class it keeps.
  Size most = 0;
  /// A box is its centre and its size, and not two corners.
  bool centred = false;

  void fields(Fields f) { f("most", most), f("centred", centred); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {}; }
};

}  // namespace edgewise::ops
