#pragma once

#include "program/program.h"

namespace edgewise {

/// Times steps and programs on made-up data, on the machine that a plan is for. Whatever decides
/// by timing asks one of these, and so need not know where that machine is.
class Measurer {
 public:
  virtual ~Measurer() = default;

  /// Whether it can run the steps of a runtime.
  virtual bool has(std::string_view runtime) const = 0;
  /// How many threads the machine can run at once.
  virtual int cpus() const = 0;

  /// The median nanoseconds of `steps`, which are ways in which one runtime can do one thing. They
  /// take turns, so that noise hits them alike. The last get no time if preparing the others uses
  /// up `milliseconds`. `weight_bytes` is the size of the model, which decides what stays in cache.
  virtual std::vector<double> time_steps(std::span<const Step> steps, const Target& target,
                                         int64_t weight_bytes, double milliseconds) = 0;

  /// The median time of `b` over that of `a` in alternating runs, for about `milliseconds`. They
  /// must have the same inputs and outputs. Empty if the made-up data makes them fail.
  virtual std::optional<double> time_ratio(const Program& a, const Program& b, int threads,
                                           double milliseconds) = 0;

  /// The median time of each step of each of `programs`, which differ only in their hints and take
  /// turns for about `milliseconds`. Empty if it cannot tell.
  virtual std::vector<std::vector<double>> profile(std::span<const Program> /*programs*/,
                                                   int /*threads*/, double /*milliseconds*/) {
    return {};
  }
};

}  // namespace edgewise
