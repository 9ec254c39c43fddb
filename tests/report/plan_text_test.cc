#include "report/plan_text.h"

#include <gmock/gmock.h>

namespace edgewise {
namespace {

PlanSummary two_steps() {
  return {.cpu = "avx2",
          .arena_bytes = 2'100'000,
          .peak_live_bytes = 2'000'000,
          .weight_bytes = 30'000,
          .macs = 12'500'000,
          .inputs = {{"x\x1B", DType::kFloat32, {kDynamic, 3}}},
          .outputs = {{"y", DType::kInt8, {}}},
          .steps = {{.kernel = "gemm",
                     .runtime = "cpu",
                     .precision = "float32",
                     .nodes = {"fc", "add", "relu"},
                     .shape = {1, 8},
                     .layout = "row-major",
                     .macs = 12'500'000,
                     .bytes = 40'000,
                     .estimated_ms = 0.25,
                     .measured = true,
                     .runners_up = {{"direct", "blocked", 0.2, 0.1, false}}},
                    {.kernel = "copy",
                     .runtime = "gpu",
                     .precision = "int8",
                     .copy = true,
                     .bytes = 10'000,
                     .estimated_ms = 0.125}}};
}

TEST(PlanTable, ShowsTheInterfaceTheStepsAndTheTotals) {
  EXPECT_EQ(plan_table(two_steps()), R"(input    'x ' float32[?,3]
output   'y' int8[]

#  kernel           output   MMAC    MB  est. ms  source nodes
0  gemm             [1,8]   12.50  0.04    0.250  fc +2
1  gpu:copy (int8)  []       0.00  0.01    0.125

steps    2, of which 1 only copy
work     12.50 MMAC, an estimated 0.375 ms on one thread with avx2 kernels
memory   arena 2.10 MB (peak live 2.00 MB), scratch 0.00 MB, weights 0.03 MB
)");
}

TEST(PlanTable, ExplainsEachChoice) {
  EXPECT_THAT(plan_explanation(two_steps()), testing::HasSubstr(R"(
#  choice, and runners-up  layout         ms  conversions  cost is   source nodes
0  gemm                    row-major  0.2500               measured  fc +2
     direct                blocked    0.2000      +0.1000  modelled
)"));
}

}  // namespace
}  // namespace edgewise
