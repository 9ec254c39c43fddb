#pragma once

#include <string_view>

#include "base/attributes.h"

namespace edgewise {

/// A one-input elementwise primitive with its two parameters. A product or a two-input primitive
/// may carry one in its attributes, and applies it to its result.
struct Activation {
  std::string_view op;  ///< Empty for none.
  double alpha = 0;
  double beta = 0;

  /// The activation that the primitive `op` is.
  static Activation of(std::string_view op, const Attributes& attributes);
  /// The activation that another primitive carries.
  static Activation fused_in(const Attributes& attributes);
  void fuse_into(Attributes& attributes) const;

  /// The attributes of a stand-alone node.
  Attributes attributes() const { return {{"alpha", alpha}, {"beta", beta}}; }
  explicit operator bool() const { return !op.empty(); }
};

bool is_activation(std::string_view op);

/// Evaluates an activation plainly. Throws if it is unknown.
class ActivationFunction {
 public:
  explicit ActivationFunction(const Activation& activation);
  double operator()(double x) const { return function_(x, alpha_, beta_); }

 private:
  double (*function_)(double x, double alpha, double beta);
  double alpha_;
  double beta_;
};

/// The names of all activations.
std::vector<std::string_view> activation_names();

}  // namespace edgewise
