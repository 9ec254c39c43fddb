#pragma once

#include "program/backend.h"

namespace edgewise {

/// Lets the planner ask about steps with open sizes, while kernels only ever see numbers.
///
/// Times are those at typical sizes. But a kernel may take a layout there by accident, as when a
/// batch is 1, so what kernels can do is asked at *generic* sizes, which have nothing in common. A
/// kernel that still refuses at some size is helped out when the program is specialized.
class OpenBackend final : public Backend {
 public:
  OpenBackend(const Backend& backend, Symbols& symbols);

  Target target() const override { return backend_.target(); }
  int64_t cache_bytes() const override { return backend_.cache_bytes(); }
  std::vector<Candidate> candidates(const Request& request) const override;
  std::optional<double> estimate(const Step& step) const override;
  std::unique_ptr<Job> bind(const Step& step, int threads) const override {
    return backend_.bind(at_typical_sizes(step), threads);
  }

 private:
  /// The dense layout of `shape` that is `layout` at generic sizes. It is one of `known`, or else
  /// is made of their extents.
  std::optional<Layout> reopened(const Layout& layout, const Shape& shape,
                                 std::span<const Layout> known) const;

  const Backend& backend_;
  SizeValues generic_;
};

}  // namespace edgewise
