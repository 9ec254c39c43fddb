#include "report/plan_table.h"

#include <gtest/gtest.h>

#include "edgewise/error.h"

namespace edgewise {
namespace {

constexpr std::string_view kPlan = R"({
  "cpu": "avx2", "arena_bytes": 2100000, "peak_live_bytes": 2000000, "scratch_bytes": 0,
  "weight_bytes": 30000, "macs": 12500000,
  "inputs": [{"name": "x\u001b", "dtype": "float32", "shape": [-1, 3]}],
  "outputs": [{"name": "y", "dtype": "int8", "shape": []}],
  "steps": [
    {"kernel": "gemm", "runtime": "cpu", "precision": "float32", "nodes": ["fc", "add", "relu"],
     "copy": false, "shape": [1, 8], "macs": 12500000, "bytes": 40000, "estimated_ms": 0.25},
    {"kernel": "copy", "runtime": "gpu", "precision": "int8", "nodes": [],
     "copy": true, "shape": [], "macs": 0, "bytes": 10000, "estimated_ms": 0.125}]})";

TEST(PlanTable, ShowsTheInterfaceTheStepsAndTheTotals) {
  EXPECT_EQ(plan_table(kPlan), R"(input    'x ' float32[?,3]
output   'y' int8[]

#  kernel           output   MMAC    MB  est. ms  source nodes
0  gemm             [1,8]   12.50  0.04    0.250  fc +2
1  gpu:copy (int8)  []       0.00  0.01    0.125

steps    2, of which 1 only copy
work     12.50 MMAC, an estimated 0.375 ms on one thread with avx2 kernels
memory   arena 2.10 MB (peak live 2.00 MB), scratch 0.00 MB, weights 0.03 MB
)");
}

TEST(PlanTable, RefusesOtherText) {
  EXPECT_THROW(plan_table("{"), Error);
  EXPECT_THROW(plan_table(R"({"steps": []})"), Error);
}

}  // namespace
}  // namespace edgewise
