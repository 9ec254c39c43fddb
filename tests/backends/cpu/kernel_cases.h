// The nodes on which kernels are tested. A new kernel needs cases that it can compute.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "ops/activation.h"
#include "ops/window.h"
#include "support/dice.h"

namespace edgewise::testing {

struct Case {
  Op op;
  /// One that is a broadcast is also read as such, by kernels that can.
  std::vector<Tensor> inputs;

  /// For each element, relative to its own magnitude or to `floor`, whichever is larger.
  double tolerance = 1e-5;
  double floor = 1;
  /// See Request::zeros.
  double zeros = 0;

  void fuse(const Activation& activation) { op = op.with(activation); }
};
using Cases = std::vector<Case>;

struct Family {
  std::string_view name;
  Cases (*make)(Dice&);
};

/// Every file that prints a family must see this, or the linker may keep GoogleTest's own printer.
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

/// Ordinary values, in shapes that reach every tail and every way to split the work.
std::vector<Family> float_shape_families();
std::vector<Family> integer_families();
std::vector<Family> breadth_families();
std::vector<Family> chain_families();
std::vector<Family> sparse_families();
std::vector<Family> decoder_families();
/// All of those.
std::vector<Family> shape_families();
/// Values at the limits of float32, and sweeps over the domains of functions.
std::vector<Family> value_families();

Tensor floats(Dice& dice, const Shape& shape, double scale = 1, double offset = 0);
/// With parameters that are in common use.
std::vector<Activation> all_activations();
/// A Linear or a Conv, with results near 1. `filters` is [groups, outputs, inputs].
Case weighted_case(Dice& dice, int64_t batch, const Shape& filters, const Shape& image = {},
                   const Window& window = {});
Case pool_case(Dice& dice, OpKind op, const Shape& shape, const Window& window);

}  // namespace edgewise::testing
