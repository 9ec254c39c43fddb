// Products of two computed matrices. Each panel of the right one is packed when it is needed.
#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/panels.h"

namespace edgewise::cpu {
namespace {

class MatMulJob final : public Job {
 public:
  struct Problem {
    Rows a;
    Matrices b;
    Rows output;
  };

  static bool computes(const Step& step) { return step.op == Op::kMatMul && is_plain_float(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{request.step}};
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Rows> a = Rows::of(step.inputs[0]), output = Rows::of(step.output());
    const std::optional<Matrices> b = Matrices::of(step.inputs[1]);
    if (!a || !b || !output) return std::nullopt;
    return Problem{*a, *b, *output};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Shape &a = step.inputs[0].shape(), &y = step.output().shape();
    const double each =
        gemm_cycles(variant, a[1], a[2], y[2]) + pack_cycles(variant, a[2], y[2], problem.b);
    return overlapped(static_cast<double>(a[0]) * each, traffic_cycles(variant.isa, step));
  }

  MatMulJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : p_(problem),
        height_(step.output().shape()[1]),
        gemm_(variant, step.output().shape()[2], {{0, step.inputs[0].shape()[2]}}),
        grid_(Grid::by_rows(p_.b.starts.count() * gemm_.panels(), height_, workload.tasks(),
                            variant.tile_height())) {}

  int64_t tasks() const override { return grid_.tasks(); }
  int64_t scratch_bytes() const override { return gemm_.panel_floats() * int64_t{sizeof(float)}; }

  void run(const Call& call, int64_t task) const override {
    const Range panels = grid_.rows_of(task), rows = grid_.columns_of(task);
    auto* packed = reinterpret_cast<float*>(call.scratch);
    for (int64_t i = panels.first; i < panels.end(); ++i) {
      const int64_t item = i / gemm_.panels(), panel = i % gemm_.panels();
      gemm_.pack(packed, panel, call.operand(1) + p_.b.starts.at(item), p_.b);
      for_each_block({item * height_ + rows.first, rows.count}, kMaxRows, 1, [&](Range block) {
        RowTable<const float> a;
        RowTable<float> c;
        p_.a.point(call.operand<const float>(0), block, a.data());
        p_.output.point(call.output(), block, c.data());
        gemm_.run({.rows = block.count,
                   .a = a.data(),
                   .b = packed,
                   .c = c.data(),
                   .c_offset = gemm_.columns_of(panel).first},
                  panel);
      });
    }
  }

 private:
  Problem p_;
  int64_t height_;
  PanelGemm gemm_;
  Grid grid_;  ///< The panels of all items, by the rows of one.
};

}  // namespace

void add_matmul(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<MatMulJob>(kernels, "matmul", {isa});
}

}  // namespace edgewise::cpu
