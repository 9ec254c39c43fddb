// Runs kernels on their own, outside any plan.
#pragma once

#include <gtest/gtest.h>

#include "backends/cpu/kernel_cases.h"
#include "support/programs.h"

namespace edgewise::testing {

/// What the planner would ask for `node`, with its inputs on offer in several layouts.
Request request_for(const Case& node);

/// Runs every candidate for `node`, on every instruction set that runs here: in its own layouts, in
/// random others that it accepts with a random blocking, and in place. Each must match the
/// reference, write nowhere else, and give the same bits however its work is split. Integer kernels
/// must all give the same bits. Of a backend with 16-bit kernels, only those run.
::testing::AssertionResult kernels_match_reference(
    const Case& node, uint64_t seed,
    std::span<const cpu::CpuBackend> backends = runnable_backends());

}  // namespace edgewise::testing
