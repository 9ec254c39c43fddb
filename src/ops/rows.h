// Primitives that work along each row of a matrix. A view brings any other axes there.
#pragma once

#include "ops/op.h"

namespace edgewise::ops {

/// [rows, n] to [rows, 1].
struct Reduce {
  OpKind kind;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// ArgMax and ArgMin.
struct ArgReduce {
  OpKind kind;
  /// Of equal elements, it takes the last.
  bool last = false;

  void fields(Fields f) { f("last", last); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// Softmax and LogSoftmax.
struct Softmax {
  OpKind kind;

  TensorTypes infer(const Signature& s) const { return {s.only_input(2)}; }
  void evaluate(const Evaluation& e) const;
};

/// LayerNorm(x, scale, bias), with a scale and a bias for each column.
struct LayerNorm {
  static constexpr OpKind kind = Op::kLayerNorm;
  double epsilon = 0;

  void fields(Fields f) { f("epsilon", epsilon); }
  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
};

/// A LayerNorm that does not take away the mean.
struct RmsNorm {
  static constexpr OpKind kind = Op::kRmsNorm;
  double epsilon = 0;

  void fields(Fields f) { f("epsilon", epsilon); }
  TensorTypes infer(const Signature& s) const { return LayerNorm{}.infer(s); }
  void evaluate(const Evaluation& e) const;
};

/// CumSum and CumProd.
struct Cumulative {
  OpKind kind;
  /// Each result leaves out its own element.
  bool exclusive = false;

  void fields(Fields f) { f("exclusive", exclusive); }
  TensorTypes infer(const Signature& s) const { return {s.only_input(2)}; }
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {same_axes(1)}; }
};

/// Det([batch, n, n]) gives [batch], and its workspace as a second output.
struct Det {
  static constexpr OpKind kind = Op::kDet;

  TensorTypes infer(const Signature& s) const;
  void evaluate(const Evaluation& e) const;
  Regions regions(Types) const { return {same_axes(1)}; }
};

}  // namespace edgewise::ops
