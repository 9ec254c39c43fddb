// Primitives that move elements without looking at them.
#pragma once

#include "ops/op.h"

namespace edgewise {
namespace ops {

/// Any chain of reshapes, transposes, slices and broadcasts.
struct View {
  static constexpr OpKind kind = Op::kView;
  Shape shape;
  /// For each element of the result, its index in the input.
  Layout layout;

  void fields(Fields f);
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  /// Its layout says more than a region can.
  Regions regions(Types) const { return {}; }
};

struct Copy {
  static constexpr OpKind kind = Op::kCopy;

  TensorTypes infer(const Signature& s) const { return {s.only_input()}; }
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const { return {same_axes(inputs[0].rank())}; }
};

struct Concat {
  static constexpr OpKind kind = Op::kConcat;
  size_t axis = 0;

  void fields(Fields f) { f("axis", axis); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const { return {inputs.size(), same_axes(inputs[0].rank(), axis)}; }
};

/// Pad(x, value) adds copies of a scalar.
struct Pad {
  static constexpr OpKind kind = Op::kPad;
  /// First before each axis, and then after each.
  Sizes pads;

  void fields(Fields f) { f("pads", pads); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types inputs) const;
};

}  // namespace ops

/// The layout of a View.
inline const Layout& view_of(const Op& op) { return op.get<ops::View>().layout; }

/// Throws unless `modes` and `offset`, which may come from a file, address `count` elements within
/// positions 0 to `limit`. `modes` alternates extent and stride.
Layout checked_layout(std::span<const int64_t> modes, int64_t offset, int64_t count, int64_t limit);
/// The same where sizes may be open. Only the typical ones are checked.
Layout checked_open_layout(std::span<const Size> modes, Size offset, const Shape& shape,
                           int64_t limit);
Sizes flatten_modes(const Layout& layout);

}  // namespace edgewise
