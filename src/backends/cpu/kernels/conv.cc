// Direct convolution, with any groups, strides and dilations.
#include "backends/cpu/parts/acc16_qgemm.h"
#include "backends/cpu/parts/band.h"
#include "backends/cpu/parts/sparse_gemm.h"
#include "base/pages.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <typename Gemm>
class ConvJob final : public Job {
  using Element = typename Gemm::Element;

 public:
  struct Problem {
    Image input;
    typename Gemm::Results results;
  };

  static bool computes(const Step& step) {
    return Gemm::computes(step, false) && is_image(step.output());
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return Gemm::propose(variant, request);
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Image> input = Image::of(step.inputs[kInput]);
    const auto results = Gemm::read(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& x = problem.input;
    const double row = Gemm::stage_cycles(variant, x, x.width);
    return Gemm::cycles(variant, step) + static_cast<double>(x.batch * x.height) * row;
  }

  ConvJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : variant_(variant),
        batch_(problem.input.batch),
        height_(step.output().shape()[2]),
        band_(step, problem.input, Gemm::pixel_pitch(variant, step)),
        gemm_(variant, step, problem.results, band_.taps()),
        band_height_(choose_band_height()),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  /// A product may read just past the last pixel.
  int64_t scratch_bytes() const override {
    return gemm_.scratch_bytes() + band_.elements(band_height_) * int64_t{sizeof(Element)} +
           kAlignment;
  }

  void run(const Call& call, int64_t task) const override {
    const Range panels = grid_.columns_of(task);
    for_each_image(grid_.rows_of(task), height_, [&](int64_t item, const Range& lines) {
      for_each_block(lines, band_height_, 1,
                     [&](const Range& band) { run_band(call, item, band, panels); });
    });
  }

 private:
  /// What fits a share of the cache, but no less than the product wants at once.
  int64_t choose_band_height() const {
    const int64_t bytes_per_row = band_.elements_per_line() * int64_t{sizeof(Element)};
    const int64_t fitting = variant_.isa.cache_bytes / 16 / bytes_per_row;
    return std::clamp<int64_t>(std::max(fitting, gemm_.block_rows() / band_.width()), 1, height_);
  }

  Grid share_out(const Workload& workload) const {
    const int64_t lines = batch_ * height_;
    const int64_t in_block = std::max<int64_t>(gemm_.block_rows() / band_.width(), 1);
    const int64_t blocks = ceil_div(lines, std::min(in_block, height_));
    // More parts would stage more of the rows that neighbours share.
    if (const int64_t most = workload.tasks(8); blocks >= most) {
      return {Split(lines, most), Split(gemm_.panels(), 1)};
    }
    return gemm_grid(lines, blocks, gemm_.panels(), gemm_.splits_columns(), workload);
  }

  void run_band(const Call& call, int64_t item, const Range& band, const Range& panels) const {
    auto* staged = reinterpret_cast<Element*>(call.scratch + gemm_.scratch_bytes());
    const int64_t first_pixel = (item * height_ + band.first) * band_.width();
    if (call.lacks(kStaged, first_pixel)) {
      band_.stage(gemm_, call.operand<const Element>(kInput), item, band, staged);
    }
    const Rows windows = band_.windows(band.count);
    for_each_block(
        {0, band.count * band_.width()}, gemm_.block_rows(), variant_.tile_height(),
        [&](const Range& pixels) {
          RowTable<const Element> inputs;
          windows.point<const Element>(staged, pixels, inputs.data());
          gemm_.run(call, inputs.data(), {first_pixel + pixels.first, pixels.count}, panels);
        });
  }

  Variant variant_;
  int64_t batch_;
  int64_t height_;
  Band band_;
  Gemm gemm_;
  int64_t band_height_;
  Grid grid_;
};

}  // namespace

void add_conv(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<ConvJob<FloatGemm>>(kernels, "conv", {isa});
  add_tiled_kernels<ConvJob<QGemm>>(kernels, "int8_conv",
                                    {.isa = isa, .spare_registers = kSpareIntegerRegisters});
  add_sparse_kernels<ConvJob<SparseGemm>>(kernels, "conv", isa);
  add_short_kernel<ConvJob<Acc16QGemm>>(kernels, "conv", isa);
}

}  // namespace edgewise::cpu
