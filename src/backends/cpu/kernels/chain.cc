// A product and then a depthwise convolution or a pool, such as the expansion of a mobile block or
// the stem of a network. The product writes a few rows at a time into a Ring, so the tensor between
// the two, which is often the largest, never exists.
#include "ops/chain.h"

#include <cmath>

#include "backends/cpu/parts/band.h"
#include "backends/cpu/parts/cost.h"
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
      return Operand{
          .type = type, .layout = Layout::channels_last(type.shape), .space = Space::kTile};
    };
    const auto middle = step.inputs.begin() + ops::Chain::kSecondWeights;
    product = {.op = chain.first,
               .inputs = {step.inputs.begin(), middle},
               .outputs = {passed(
                   chain.first.infer(std::span(types).first(ops::Chain::kSecondWeights))[0])},
               .tiles = step.tiles};
    window = {.op = chain.second,
              .inputs = {passed(chain.second_inputs(types)[0])},
              .outputs = step.outputs};
    window.inputs.insert(window.inputs.end(), middle, step.inputs.end());
  }

  bool is_linear() const { return product.op == Op::kLinear; }
  Fold fold() const { return window.op == Op::kConv ? Fold::kWeighted : Fold::kMax; }

  Step product;
  Step window;
};

class ChainJob final : public Job {
 public:
  struct Problem {
    ChainSteps steps;
    std::optional<Rows> rows;    ///< The input of a Linear,
    std::optional<Image> image;  ///< or that of a Conv.
    FloatGemm::Results between;
    std::optional<Vector> bias;
    Image output;
  };

  static bool computes(const Step& step) {
    if (step.op != Op::kChain || !is_plain_float(step)) return false;
    const ChainSteps h(step);
    const bool is_pool = h.fold() == Fold::kMax;
    const bool is_depthwise =
        is_weighted(h.window, Op::kConv) && SlidingWindow::is_depthwise(h.window);
    return FloatGemm::computes(h.product, h.is_linear()) &&
           h.product.inputs[kWeights].shape()[0] == 1 && (is_pool || is_depthwise) &&
           Ring::suits(h.window, h.fold());
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const ChainSteps h(request.step);
    Step step = with_channels_last(request.step);
    step.inputs[kWeights] = packed_in_panels(variant, h.product.inputs[kWeights]);
    if (h.fold() == Fold::kWeighted) {
      step.inputs[ops::Chain::kSecondWeights] =
          SlidingWindow::packed_weights(variant.isa, h.window);
    }
    return {{step}};
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    ChainSteps h(step);
    const auto rows = h.is_linear() ? Rows::of(step.inputs[kInput]) : std::nullopt;
    const auto image = h.is_linear() ? std::nullopt : Image::of(step.inputs[kInput]);
    const auto between = FloatGemm::read(variant, h.product);
    const auto output = Image::channels_last(step.output());
    if ((!rows && !image) || !between || !output) return std::nullopt;
    std::optional<Vector> bias;
    if (h.fold() == Fold::kWeighted) {
      bias = Vector::of(step, ops::Chain::kSecondBias);
      const Operand packed = SlidingWindow::packed_weights(variant.isa, h.window);
      if (!bias || !same_packing(h.window.inputs[kWeights], packed)) return std::nullopt;
    }
    return Problem{std::move(h), rows, image, *between, bias, *output};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const ChainSteps& h = problem.steps;
    const double activate = Epilogue::fused_in(h.window.op)->operations();
    double work = FloatGemm::arithmetic_cycles(variant, h.product) +
                  Ring::cycles(variant.isa, h.window, h.fold(), activate);
    if (const std::optional<Image>& x = problem.image) {
      work += static_cast<double>(x->batch * x->height) *
              FloatGemm::stage_cycles(variant, *x, x->width);
    }
    return with_memory_cycles(variant.isa, step, work);
  }

  ChainJob(const Variant& variant, const Step& /*step*/, const Problem& problem,
           const Workload& workload)
      : variant_(variant),
        p_(problem),
        between_(p_.steps.window.inputs[0].shape()),
        band_(p_.image ? std::optional(Band(p_.steps.product, *p_.image, p_.image->channels))
                       : std::nullopt),
        gemm_(variant, p_.steps.product, p_.between, band_ ? band_->taps() : Ints{0}),
        epilogue_(*Epilogue::fused_in(p_.steps.window.op)),
        grid_(Ring::share_out(p_.steps.window, gemm_.panels(), panels_that_fit(), 1, workload)),
        panels_at_once_(std::min(panels_that_fit(), grid_.columns.largest())),
        ring_(variant.isa, p_.steps.window, p_.steps.fold(), panels_at_once_ * variant.tile_width(),
              choose_lines_at_once()) {}

  int64_t tasks() const override { return grid_.tasks(); }
  int64_t scratch_bytes() const override {
    return (ring_.floats() + (band_ ? band_->elements(ring_.rows()) : 0)) * int64_t{sizeof(float)};
  }

  void run(const Call& call, int64_t task) const override {
    float* ring = ring_.open(call, p_.bias ? 0 : -INFINITY);
    for_each_block(grid_.columns_of(task), panels_at_once_, 1, [&](const Range& panels) {
      const int64_t first = gemm_.panel_at(panels.first).channels.first;
      const Range channels{first, gemm_.panel_at(panels.end() - 1).channels.end() - first};
      for_each_image(grid_.rows_of(task), p_.output.height, [&](int64_t item, const Range& lines) {
        ring_.slide(
            call, item * gemm_.panels() + panels.first, lines,
            [&](const Range& rows) { multiply(call, ring, item, rows, panels); },
            [&](const Range& part, RingArgs& args) { finish(call, item, part, channels, args); });
      });
    });
  }

 private:
  /// A Conv's input would be staged again for each block of panels.
  int64_t panels_that_fit() const {
    if (band_) return gemm_.panels();
    return std::max<int64_t>(Ring::channels_that_fit(p_.steps.window) / variant_.tile_width(), 1);
  }

  int64_t choose_lines_at_once() const {
    constexpr int64_t kPixels = 96;  // These make up for starting the product.
    return ceil_div(kPixels, between_[3] * SlidingWindow::window_of(p_.steps.window).y.stride);
  }

  void multiply(const Call& call, float* ring, int64_t item, const Range& rows,
                const Range& panels) const {
    const int64_t width = between_[3];
    const auto* input = call.operand<const float>(kInput);
    float* staged = ring + ring_.floats();
    if (band_) band_->stage(gemm_, input, item, rows, staged);
    for_each_block({0, rows.count * width}, kMaxRows, variant_.tile_height(), [&](Range pixels) {
      RowTable<const float> inputs;
      RowTable<float> outputs;
      if (band_) {
        band_->windows(rows.count).point<const float>(staged, pixels, inputs.data());
      } else {
        const int64_t first = (item * between_[2] + rows.first) * width + pixels.first;
        p_.rows->point(input, {first, pixels.count}, inputs.data());
      }
      float** next = outputs.data();
      for_each_image(pixels, width, [&](int64_t y, const Range& columns) {
        float* pixel = ring_.row(ring, rows.first + y) + columns.first * ring_.pitch();
        next = list_rows(next, pixel, ring_.pitch(), columns.count);
      });
      gemm_.multiply(call, {pixels.count, inputs.data(), outputs.data()}, panels,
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
      epilogue_.finish_strided(*variant_.isa.micro, args.output + i * y.row_stride, y.width,
                               y.pixel_stride, channels.count);
    }
  }

  Variant variant_;
  Problem p_;
  Shape between_;
  std::optional<Band> band_;
  FloatGemm gemm_;
  Epilogue epilogue_;
  Grid grid_;
  int64_t panels_at_once_;
  Ring ring_;
};

}  // namespace

void add_chain(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<ChainJob>(kernels, "chain", {isa});
}

}  // namespace edgewise::cpu
