// Linear, which includes every 1x1 convolution.
#include "backends/cpu/parts/acc16_qgemm.h"
#include "backends/cpu/parts/sparse_gemm.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <typename Gemm>
class LinearJob final : public Job {
  using Element = typename Gemm::Element;

 public:
  struct Problem {
    Rows input;
    typename Gemm::Results results;
  };

  static bool computes(const Step& step) { return Gemm::computes(step, true); }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return Gemm::propose(variant, request);
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Rows> input = Rows::of(step.inputs[kInput]);
    const auto results = Gemm::read(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return Gemm::cycles(variant, step);
  }

  LinearJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : input_(problem.input),
        gemm_(variant, step, problem.results, {0}),
        tile_height_(variant.tile_height()),
        staged_pitch_(gemm_.reads_in_place() ? 0 : Gemm::pixel_pitch(variant, step)),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    const int64_t rows = std::min(gemm_.block_rows(), grid_.rows.largest());
    return gemm_.scratch_bytes() + rows * staged_pitch_ * int64_t{sizeof(Element)};
  }

  void run(const Call& call, int64_t task) const override {
    const Range panels = grid_.columns_of(task);
    const Image adjacent{.channels = gemm_.group_inputs(),
                         .channel_stride = 1,
                         .pixel_stride = gemm_.group_inputs()};
    auto* staged = reinterpret_cast<Element*>(call.scratch + gemm_.scratch_bytes());
    for_each_block(grid_.rows_of(task), gemm_.block_rows(), tile_height_, [&](Range rows) {
      RowTable<const Element> inputs;
      input_.point(call.operand<const Element>(kInput), rows, inputs.data());
      const bool stages = call.lacks(kStaged, rows.first);
      for (int64_t i = 0; i < rows.count && staged_pitch_ > 0; ++i) {
        if (stages) gemm_.stage(staged + i * staged_pitch_, inputs[i], 1, adjacent);
        inputs[i] = staged + i * staged_pitch_;
      }
      gemm_.run(call, inputs.data(), rows, panels);
    });
  }

 private:
  Grid share_out(const Workload& workload) const {
    const int64_t rows = input_.starts.count();
    const int64_t blocks = std::min(ceil_div(rows, gemm_.block_rows()), workload.fine_tasks());
    const bool streams = std::is_same_v<Gemm, FloatGemm> && rows == 1 &&
                         gemm_.panels() >= int64_t{kRowPanels} * workload.threads;
    return gemm_grid(rows, blocks, gemm_.panels(), gemm_.splits_columns(), workload, tile_height_,
                     streams ? kRowPanels : 1);
  }

  Rows input_;
  Gemm gemm_;
  int64_t tile_height_;
  int64_t staged_pitch_;  ///< 0 if rows are read in place.
  Grid grid_;
};

}  // namespace

void add_linear(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<LinearJob<FloatGemm>>(kernels, "linear", {isa});
  add_tiled_kernels<LinearJob<QGemm>>(kernels, "int8_linear",
                                      {.isa = isa, .spare_registers = kSpareIntegerRegisters});
  add_sparse_kernels<LinearJob<SparseGemm>>(kernels, "linear", isa);
  add_short_kernel<LinearJob<Acc16QGemm>>(kernels, "linear", isa);
}

}  // namespace edgewise::cpu
