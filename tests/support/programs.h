// Runs planned graphs, to compare them with the reference.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "backends/cpu/backend.h"
#include "plan/planner.h"

namespace edgewise::testing {

/// One for each instruction set that runs here, best first. The last is the portable one.
const std::vector<cpu::CpuBackend>& runnable_backends();
inline const cpu::CpuBackend& portable_backend() { return runnable_backends().back(); }

/// Runs twice, the first time on NaN, so that nothing can count on zeroed memory.
std::vector<Tensor> execute(const Program& program, const Backend& backend,
                            std::span<const Tensor> inputs, int threads = 1);

::testing::AssertionResult all_close(std::span<const Tensor> actual,
                                     std::span<const Tensor> expected, double tolerance = 1e-4);

/// Whether `plan` computes what the reference does for `graph`.
::testing::AssertionResult computes(const Plan& plan, const Backend& backend, const Graph& graph);

/// Prices each kernel's candidates at random, so that odd layouts and conversions win.
Repricing random_prices(uint64_t seed);

int64_t count_copies(const Program& program);

/// One line for each step, with all that decides what it does.
std::string listing(const Program& program);

}  // namespace edgewise::testing
