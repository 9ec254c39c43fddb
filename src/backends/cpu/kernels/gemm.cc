// Linear, which includes every 1x1 convolution, and direct convolution with any groups, strides and
// dilations. Both find rows of inputs for one of the GEMMs.
#include "backends/cpu/parts/acc16_qgemm.h"
#include "backends/cpu/parts/band.h"
#include "backends/cpu/parts/outer_gemm.h"
#include "backends/cpu/parts/sparse_gemm.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <typename Gemm>
class LinearJob final : public GridJob {
  using Element = typename Gemm::Element;

 public:
  struct Problem {
    Rows input;
    typename Gemm::Results results;
  };

  static bool computes(const Step& step) {
    return Gemm::computes(step) && step.op.is(Op::kLinear, Op::kQLinear);
  }
  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return Gemm::propose(variant, request);
  }
  static Problem read(StepReader& in) { return {in.input(kInput, Rows::of), Gemm::read(in)}; }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return Gemm::cycles(variant, step);
  }

  LinearJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant),
        input_(problem.input),
        gemm_(variant, step, problem.results, {0}),
        staged_pitch_(gemm_.reads_in_place() ? 0 : Gemm::pixel_pitch(variant, step)) {
    const int64_t rows = gemm_rows(step), panels = gemm_.panels();
    GemmWork work{rows, ceil_div(rows, gemm_.block_rows()), panels, gemm_.splits_columns()};
    work.enough_blocks = workload.fine_tasks();
    work.row_grain = variant.tile_height();
    if (rows == 1 && panels >= Gemm::kPanelsForOneRow * workload.threads)
      work.panel_grain = Gemm::kPanelsForOneRow;
    grid_ = work.share_out(workload);
    const int64_t staged_rows = std::min(gemm_.block_rows(), grid_.rows.largest());
    scratch_bytes_ = gemm_.scratch_bytes() + bytes_of<Element>(staged_rows * staged_pitch_);
  }

  void compute(const Call& call, const Range& all_rows, const Range& panels) const override {
    auto* staged = call.scratch.at<Element>(gemm_.scratch_bytes());
    for_each_block(all_rows, gemm_.block_rows(), variant_.tile_height(), [&](Range rows) {
      RowTable<const Element> inputs;
      input_.point(call.operand<const Element>(kInput), rows, inputs.data());
      if (staged_pitch_ > 0) {
        if (call.scratch.lacks(Scratch::kInputs, rows.first))
          stage_rows(gemm_, inputs.data(), rows.count, staged, staged_pitch_);
        list_rows(inputs.data(), staged, staged_pitch_, rows.count);
      }
      gemm_.run(call, inputs.data(), rows, panels);
    });
  }

 private:
  Rows input_;
  Gemm gemm_;
  int64_t staged_pitch_;  ///< 0 if rows are read in place.
};

template <typename Gemm>
class ConvJob final : public GridJob {
  using Element = typename Gemm::Element;

 public:
  struct Problem {
    Image input;
    typename Gemm::Results results;
  };

  static bool computes(const Step& step) { return Gemm::computes(step) && is_image(step.output()); }
  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return Gemm::propose(variant, request);
  }
  static Problem read(StepReader& in) { return {in.input(kInput, Image::of), Gemm::read(in)}; }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& x = problem.input;
    const double row = Gemm::stage_cycles(variant, x, x.width);
    return Gemm::cycles(variant, step) + static_cast<double>(x.batch * x.height) * row;
  }

  ConvJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : GridJob(variant),
        band_(step, problem.input, Gemm::pixel_pitch(variant, step), /*may_turn=*/true),
        height_(band_.height()),
        gemm_(variant, step, problem.results, band_.taps()),
        band_height_(choose_band_height()) {
    const int64_t lines = problem.input.batch * height_;
    const int64_t in_block = std::clamp<int64_t>(gemm_.block_rows() / band_.width(), 1, height_);
    GemmWork work{lines, ceil_div(lines, in_block), gemm_.panels(), gemm_.splits_columns()};
    // More parts would stage more of the rows that neighbours share.
    work.enough_blocks = workload.tasks(8);
    grid_ = work.share_out(workload);
    // A GEMM may read just past the last pixel.
    scratch_bytes_ =
        gemm_.scratch_bytes() + bytes_of<Element>(band_.elements(band_height_)) + kAlignment;
  }

  void compute(const Call& call, const Range& all_lines, const Range& panels) const override {
    for_each_image(all_lines, height_, [&](int64_t item, const Range& lines) {
      for_each_block(lines, band_height_, 1,
                     [&](const Range& band) { run_band(call, item, band, panels); });
    });
  }

 private:
  /// What fits a share of the cache, but no less than the GEMM wants at once.
  int64_t choose_band_height() const {
    const int64_t fitting = isa().cache_bytes / 16 / bytes_of<Element>(band_.elements_per_line());
    return std::clamp<int64_t>(std::max(fitting, gemm_.block_rows() / band_.width()), 1, height_);
  }

  void run_band(const Call& call, int64_t item, const Range& band, const Range& panels) const {
    auto* staged = call.scratch.at<Element>(gemm_.scratch_bytes());
    const int64_t first_pixel = (item * height_ + band.first) * band_.width();
    if (call.scratch.lacks(Scratch::kInputs, first_pixel)) {
      band_.stage(gemm_, call.operand<const Element>(kInput), item, band, staged);
    }
    for_each_block(
        {0, band.count * band_.width()}, gemm_.block_rows(), variant_.tile_height(),
        [&](const Range& pixels) {
          RowTable<const Element> inputs;
          band_.windows().template point<const Element>(staged, pixels, inputs.data());
          gemm_.run(call, inputs.data(), {first_pixel + pixels.first, pixels.count}, panels);
        });
  }

  Band band_;
  int64_t height_;
  Gemm gemm_;
  int64_t band_height_;
};

/// Adds a kernel for each GEMM and each of its tiles.
template <template <typename> class JobClass>
void add_with_each_gemm(Kernels& kernels, std::string_view name, const Isa& isa) {
  add_tiled_kernels<JobClass<FloatGemm>>(kernels, name, {isa});
  add_tiled_kernels<JobClass<QGemm>>(kernels, fmt::format("int8_{}", name),
                                     Variant::for_integers(isa));
  if (isa.skips_zeros) {
    for (const int vectors : {8, 10, kMaxSparseVectors}) {
      kernels.push_back(make_kernel<JobClass<SparseGemm>>(
          fmt::format("sparse_{}_1x{}", name, vectors * isa.lanes), {isa, vectors}));
    }
  }
  if (isa.has_outer_gemm) {
    const Variant variant{.isa = isa,
                          .vectors = static_cast<int>(kOuterTile) / isa.lanes,
                          .access = RowAccess::kColumns};
    kernels.push_back(make_kernel<JobClass<OuterGemm>>(fmt::format("sme_{}", name), variant));
  }
  if (isa.has_acc16) {
    constexpr int kForWeightsAndProducts = 5;
    const Variant variant{.isa = isa,
                          .vectors = kAcc16Columns / isa.lanes,
                          .spare_registers = kForWeightsAndProducts};
    kernels.push_back(
        make_kernel<JobClass<Acc16QGemm>>(fmt::format("int8_short_{}", name), variant));
  }
}

}  // namespace

void add_gemm(Kernels& kernels, const Isa& isa) {
  add_with_each_gemm<LinearJob>(kernels, "linear", isa);
  add_with_each_gemm<ConvJob>(kernels, "conv", isa);
}

void add_half_gemm(Kernels& kernels, const Variant& variant) {
  const std::string_view type = name_of(variant.precision);
  add_tiled_kernels<LinearJob<FloatGemm>>(kernels, fmt::format("{}_linear", type), variant);
  add_tiled_kernels<ConvJob<FloatGemm>>(kernels, fmt::format("{}_conv", type), variant);
}

}  // namespace edgewise::cpu
