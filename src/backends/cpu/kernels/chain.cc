// A GEMM and then a depthwise convolution or a pool, such as the expansion of a mobile block or the
// stem of a network. The GEMM writes a few rows at a time into a Ring, so the tensor between the
// two, which is often the largest, never exists.
#include "ops/chain.h"

#include "backends/cpu/parts/band.h"
#include "backends/cpu/parts/float_gemm.h"
#include "backends/cpu/parts/ring.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

/// The two steps that a Chain stands for. What passes between them is channels-last.
struct ChainSteps {
  explicit ChainSteps(const Step& step) {
    const std::vector<TensorType> types = step.input_types();
    const auto& chain = step.op.get<ops::Chain>();
    const auto passed = [](const TensorType& type) {
      return Operand{type, Layout::channels_last(type.shape), {}, Space::kTile};
    };
    const TensorType between =
        chain.first.infer(std::span(types).first(ops::Chain::kSecondWeights))[0];
    const auto middle = step.inputs.begin() + ops::Chain::kSecondWeights;
    gemm = {.op = chain.first,
            .inputs = {step.inputs.begin(), middle},
            .outputs = {passed(between)},
            .tiles = step.tiles,
            .hints = step.hints};
    window = {.op = chain.second,
              .inputs = {passed(chain.second_inputs(types)[0])},
              .outputs = step.outputs};
    window.inputs.insert(window.inputs.end(), middle, step.inputs.end());
  }

  bool has_kernel() const {
    const bool is_depthwise = is_weighted(window, Op::kConv) && SlidingWindow::is_depthwise(window);
    return FloatGemm::computes(gemm) && gemm.inputs[kWeights].shape()[0] == 1 &&
           (fold() == Fold::kMax || is_depthwise) && Ring::suits(window, fold());
  }
  Fold fold() const { return window.op == Op::kConv ? Fold::kWeighted : Fold::kMax; }

  Step gemm;
  Step window;
};

class ChainJob final : public GridJob {
 public:
  struct Problem {
    ChainSteps steps;
    std::optional<Rows> rows;    ///< The input of a Linear,
    std::optional<Image> image;  ///< or that of a Conv.
    FloatGemm::Results between;
    std::optional<Vector> bias;
    Image output;
  };

  /// read() finds out the rest, since it takes the chain apart anyway.
  static bool computes(const Step& step) { return step.op == Op::kChain && is_plain_float(step); }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const ChainSteps steps(request.step);
    if (!steps.has_kernel()) return {};
    Candidate candidate{with_channels_last(request.step)};
    if (!FloatGemm::pack_weights(variant, steps.gemm, candidate)) return {};
    if (steps.fold() == Fold::kWeighted) {
      candidate.step.inputs[ops::Chain::kSecondWeights] =
          SlidingWindow::packed_weights(variant.isa, steps.window);
    }
    return {std::move(candidate)};
  }

  static Problem read(StepReader& in) {
    Problem p{ChainSteps(in.step)};
    in.expect(p.steps.has_kernel());
    if (!in.suits) return p;
    if (p.steps.gemm.op == Op::kLinear) {
      p.rows = in.input(kInput, Rows::of);
    } else {
      p.image = in.input(kInput, Image::of);
    }
    StepReader gemm{in.variant, p.steps.gemm};
    p.between = FloatGemm::read(gemm);
    in.expect(gemm.suits);
    if (p.steps.fold() == Fold::kWeighted) {
      in.expect_packing(ops::Chain::kSecondWeights,
                        SlidingWindow::packed_weights(in.variant.isa, p.steps.window));
      p.bias = in.vector(ops::Chain::kSecondBias);
    }
    p.output = in.output(Image::channels_last);
    return p;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const ChainSteps& steps = problem.steps;
    const double activate = Epilogue::fused_in(steps.window.op)->operations();
    double work = FloatGemm::arithmetic_cycles(variant, steps.gemm) +
                  Ring::cycles(variant.isa, steps.window, steps.fold(), activate);
    if (const std::optional<Image>& x = problem.image) {
      work += static_cast<double>(x->batch * x->height) *
              FloatGemm::stage_cycles(variant, *x, x->width);
    }
    return with_memory_cycles(variant.isa, step, work);
  }

  ChainJob(const Variant& variant, const Step& /*step*/, const Problem& problem,
           const Workload& workload)
      : GridJob(variant, share_out(variant, problem, workload)),
        p_(problem),
        between_(p_.steps.window.inputs[0].shape()),
        pitch_(FloatGemm::pixel_pitch(variant, p_.steps.gemm)),
        band_(p_.image ? std::optional(Band(p_.steps.gemm, *p_.image, pitch_)) : std::nullopt),
        gemm_(variant, p_.steps.gemm, p_.between, band_ ? band_->taps() : Ints{0}),
        epilogue_(*Epilogue::fused_in(p_.steps.window.op)),
        panels_at_once_(std::min(panels_that_fit(variant, p_), grid_.columns.largest())),
        ring_(variant.isa, p_.steps.window, p_.steps.fold(), panels_at_once_ * variant.tile_width(),
              choose_lines_at_once(), p_.bias ? 0 : -INFINITY) {
    const int64_t staged_rows = gemm_.reads_in_place() ? 0 : kMaxRows;
    scratch_bytes_ =
        ring_.bytes() + bytes_of(band_ ? band_->elements(ring_.rows()) : staged_rows * pitch_);
  }

  void compute(const Call& call, const Range& all_lines, const Range& all_panels) const override {
    for_each_block(all_panels, panels_at_once_, 1, [&](const Range& panels) {
      const int64_t first = gemm_.panel_at(panels.first).channels.first;
      const Range channels{first, gemm_.panel_at(panels.end() - 1).channels.end() - first};
      for_each_image(all_lines, p_.output.height, [&](int64_t item, const Range& lines) {
        ring_.slide(
            call, item * gemm_.panels() + panels.first, lines,
            [&](const Range& rows) { multiply(call, item, rows, panels); },
            [&](const Range& part, RingArgs& args) { finish(call, item, part, channels, args); });
      });
    });
  }

 private:
  /// A Conv's input would be staged again for each block of panels.
  static int64_t panels_that_fit(const Variant& variant, const Problem& p) {
    if (p.image) return GemmShape(variant, p.steps.gemm).panels();
    return std::max<int64_t>(Ring::channels_that_fit(p.steps.window) / variant.tile_width(), 1);
  }

  static Grid share_out(const Variant& variant, const Problem& p, const Workload& workload) {
    return Ring::share_out(p.steps.window, GemmShape(variant, p.steps.gemm).panels(),
                           panels_that_fit(variant, p), 1, workload);
  }

  int64_t choose_lines_at_once() const {
    constexpr int64_t kPixels = 96;  // These make up for starting the GEMM.
    return ceil_div(tuned_block(p_.steps.gemm, kPixels, 1, 4 * kPixels),
                    between_[3] * Window2d(p_.steps.window).y.stride);
  }

  void multiply(const Call& call, int64_t item, const Range& rows, const Range& panels) const {
    const int64_t width = between_[3];
    const auto* input = call.operand<const float>(kInput);
    float* staged = call.scratch.at(ring_.bytes());
    if (band_) band_->stage(gemm_, input, item, rows, staged);
    for_each_block({0, rows.count * width}, kMaxRows, variant_.tile_height(), [&](Range pixels) {
      RowTable<const float> inputs;
      RowTable<float> outputs;
      if (band_) {
        band_->windows().point<const float>(staged, pixels, inputs.data());
      } else {
        const int64_t first = (item * between_[2] + rows.first) * width + pixels.first;
        p_.rows->point(input, {first, pixels.count}, inputs.data());
        if (!gemm_.reads_in_place()) {
          stage_rows(gemm_, inputs.data(), pixels.count, staged, pitch_);
          list_rows(inputs.data(), staged, pitch_, pixels.count);
        }
      }
      float** next = outputs.data();
      for_each_image(pixels, width, [&](int64_t y, const Range& columns) {
        float* pixel = ring_.row(call, rows.first + y) + columns.first * ring_.pitch();
        next = list_rows(next, pixel, ring_.pitch(), columns.count);
      });
      gemm_.multiply(call, {.rows = pixels.count, .a = inputs.data(), .c = outputs.data()}, panels,
                     panels.first * variant_.tile_width());
    });
  }

  void finish(const Call& call, int64_t item, const Range& lines, const Range& channels,
              RingArgs& args) const {
    const Image& y = p_.output;
    if (p_.bias) {
      const int64_t taps = element_count(p_.steps.window.inputs[kWeights].shape().from(3));
      args.weights = call.operand(ops::Chain::kSecondWeights) + channels.first * taps;
      args.bias = p_.bias->in(call) + channels.first;
    }
    args.output = call.output() + y.at(item, lines.first, 0) + channels.first;
    args.line_stride = y.row_stride;
    args.pixel_stride = y.pixel_stride;
    args.channels = channels.count;
    args.clamp = epilogue_.clamp();
    ring_.windows(args);
    for (int64_t i = 0; i < lines.count && epilogue_.has_pass(); ++i) {
      epilogue_.finish_strided(micro(), args.output + i * y.row_stride, y.width, y.pixel_stride,
                               channels.count);
    }
  }

  Problem p_;
  Shape between_;
  int64_t pitch_;  ///< Of a staged pixel.
  std::optional<Band> band_;
  FloatGemm gemm_;
  Epilogue epilogue_;
  int64_t panels_at_once_;
  Ring ring_;
};

}  // namespace

void add_chain(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<ChainJob>(kernels, "chain", {isa});
}

void add_half_chain(Kernels& kernels, const Variant& variant) {
  add_tiled_kernels<ChainJob>(kernels, fmt::format("{}_chain", name_of(variant.precision)),
                              variant);
}

}  // namespace edgewise::cpu
