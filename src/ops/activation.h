#pragma once

#include <cmath>

#include "ops/op.h"

namespace edgewise::ops {

/// A one-input elementwise primitive with its two parameters. A convolution or a two-input
/// primitive may have one fused into it, and applies it to its result.
struct Activation {
  OpKind kind = Op::kNone;
  double alpha = 0;
  double beta = 0;

  explicit operator bool() const { return kind != Op::kNone; }
  bool is_relu() const { return kind == Op::kClip && alpha == 0 && beta == HUGE_VAL; }
  /// Evaluates it plainly. Without a kind, that gives x.
  double operator()(double x) const;

  void fields(Fields f) { f("alpha", alpha), f("beta", beta); }
  /// Its fields within another operator's: its kind as `name`, and `prefix` before the parameters.
  void fused_fields(Fields f, std::string_view name = "activation", const std::string& prefix = "");
  TensorTypes infer(const Signature& s) const { return {s.only_input()}; }
  void evaluate(const Evaluation& e) const;
};

}  // namespace edgewise::ops
