// The terms of the cost model, in cycles of one core that starts two vector operations in each.
#pragma once

#include "backends/cpu/isa.h"
#include "program/step.h"

namespace edgewise::cpu {

/// The time of a kernel that works for `cycles`, with the cost of calling it.
double call_nanoseconds(const Isa& isa, double cycles);

/// Reading and writing a step's operands, weights aside, once.
double traffic_cycles(const Isa& isa, const Step& step);

/// Fetching weights, which no cache holds from one inference to the next, but which later
/// passes over them, and later tiles, find in some cache.
double weight_cycles(const Isa& isa, const Step& step, int64_t bytes, int64_t passes = 1);

/// Two costs that the processor overlaps, though never perfectly.
double overlapped(double a, double b);

/// `operations` on each vector of `rows` rows.
double row_cycles(const Isa& isa, int64_t rows, int64_t columns, double operations);

/// A GEMM of a rows x depth and a depth x columns matrix, both in cache.
double gemm_cycles(const Variant& variant, int64_t rows, int64_t depth, int64_t columns);

}  // namespace edgewise::cpu
