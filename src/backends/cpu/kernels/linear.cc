// Linear, which includes every 1x1 convolution.
#include "backends/cpu/parts/short_product.h"
#include "backends/cpu/parts/sparse_product.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <typename Product>
class LinearJob final : public Job {
  using Element = typename Product::Element;

 public:
  struct Problem {
    Rows input;
    typename Product::Results results;
  };

  static bool computes(const Step& step) { return Product::computes(step, true); }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return Product::propose(variant, request);
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Rows> input = Rows::of(step.inputs[kInput]);
    const auto results = Product::read(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return Product::cycles(variant, step);
  }

  LinearJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : input_(problem.input),
        product_(variant, step, problem.results, {0}),
        tile_height_(variant.tile_height()),
        staged_pitch_(product_.reads_in_place() ? 0 : Product::pixel_pitch(variant, step)),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    const int64_t rows = std::min(product_.block_rows(), grid_.rows.largest());
    return product_.scratch_bytes() + rows * staged_pitch_ * int64_t{sizeof(Element)};
  }

  void run(const Call& call, int64_t task) const override {
    const Range panels = grid_.columns_of(task);
    const Image adjacent{.channels = product_.group_inputs(),
                         .channel_stride = 1,
                         .pixel_stride = product_.group_inputs()};
    auto* staged = reinterpret_cast<Element*>(call.scratch + product_.scratch_bytes());
    for_each_block(grid_.rows_of(task), product_.block_rows(), tile_height_, [&](Range rows) {
      RowTable<const Element> inputs;
      input_.point(call.operand<const Element>(kInput), rows, inputs.data());
      const bool stages = call.lacks(kStaged, rows.first);
      for (int64_t i = 0; i < rows.count && staged_pitch_ > 0; ++i) {
        if (stages) product_.stage(staged + i * staged_pitch_, inputs[i], 1, adjacent);
        inputs[i] = staged + i * staged_pitch_;
      }
      product_.run(call, inputs.data(), rows, panels);
    });
  }

 private:
  Grid share_out(const Workload& workload) const {
    const int64_t rows = input_.starts.count();
    const int64_t blocks = std::min(ceil_div(rows, product_.block_rows()), workload.fine_tasks());
    const bool streams = std::is_same_v<Product, FloatProduct> && rows == 1 &&
                         product_.panels() >= int64_t{kRowPanels} * workload.threads;
    return product_grid(rows, blocks, product_.panels(), product_.splits_columns(), workload,
                        tile_height_, streams ? kRowPanels : 1);
  }

  Rows input_;
  Product product_;
  int64_t tile_height_;
  int64_t staged_pitch_;  ///< 0 if rows are read in place.
  Grid grid_;
};

}  // namespace

void add_linear(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<LinearJob<FloatProduct>>(kernels, "linear", {isa});
  add_tiled_kernels<LinearJob<IntegerProduct>>(
      kernels, "int8_linear", {.isa = isa, .spare_registers = kSpareIntegerRegisters});
  add_sparse_kernels<LinearJob<SparseProduct>>(kernels, "linear", isa);
  add_short_kernel<LinearJob<ShortProduct>>(kernels, "linear", isa);
}

}  // namespace edgewise::cpu
