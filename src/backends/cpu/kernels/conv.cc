// Direct convolution, with any groups, strides and dilations.
//
// A band of input rows is copied once into scratch, padded and channels-last. There every output
// pixel finds its taps at the same offsets, so the product reads them in place: no im2col buffer.
#include "backends/cpu/parts/float_product.h"
#include "backends/cpu/parts/integer_product.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

template <typename Product>
class ConvJob final : public Job {
  using Element = typename Product::Element;

 public:
  struct Problem {
    Image input;
    typename Product::Results results;
  };

  static bool computes(const Step& step) {
    return Product::computes(step, false) && is_image(step.output());
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    return {Product::propose(variant, request.step)};
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Image> input = Image::of(step.inputs[kInput]);
    const auto results = Product::read(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& x = problem.input;
    const double row = Product::stage_cycles(variant, x, x.width);
    return Product::cycles(variant, step) + static_cast<double>(x.batch * x.height) * row;
  }

  ConvJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : variant_(variant),
        input_(problem.input),
        slides_(step),
        height_(step.output().shape()[2]),
        width_(element_count(step.output().shape().from(3))),
        band_width_((width_ - 1) * slides_.x.stride + slides_.x.reach()),
        pixel_pitch_(Product::pixel_pitch(variant, step)),
        band_pitch_(element_count(Shape{band_width_, pixel_pitch_})),
        product_(variant, step, problem.results, taps()),
        band_height_(choose_band_height()),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    return product_.scratch_bytes() +
           element_count(Shape{input_rows(band_height_), band_pitch_, sizeof(Element)});
  }

  void run(const Call& call, int64_t task) const override {
    const Range lines = grid_.rows_of(task), panels = grid_.columns_of(task);
    for (int64_t line = lines.first; line < lines.end();) {
      const int64_t item = line / height_, y = line % height_;
      const int64_t count = std::min(lines.end() - line, height_ - y);
      for_each_block({y, count}, band_height_, 1,
                     [&](const Range& band) { run_band(call, item, band, panels); });
      line += count;
    }
  }

 private:
  int64_t input_rows(int64_t output_rows) const {
    return (output_rows - 1) * slides_.y.stride + slides_.y.reach();
  }

  Ints taps() const {
    Ints offsets;
    for (int64_t y = 0; y < slides_.y.reach(); y += slides_.y.dilation) {
      for (int64_t x = 0; x < slides_.x.reach(); x += slides_.x.dilation) {
        offsets.push_back(y * band_pitch_ + x * pixel_pitch_);
      }
    }
    return offsets;
  }

  /// What fits a share of the cache, but no less than the product wants at once.
  int64_t choose_band_height() const {
    const int64_t bytes_per_row = band_pitch_ * slides_.y.stride * int64_t{sizeof(Element)};
    const int64_t fitting = variant_.isa.cache_bytes / 16 / bytes_per_row;
    return std::clamp<int64_t>(std::max(fitting, product_.block_rows() / width_), 1, height_);
  }

  Grid share_out(const Workload& workload) const {
    const int64_t lines = input_.batch * height_, tasks = workload.tasks();
    // Tasks that share a band each copy it, so there is only one for each thread.
    const int64_t few = std::min<int64_t>(tasks, workload.threads);
    const int64_t bands = ceil_div(lines, band_height_);
    if (product_.splits_columns() && product_.panels() >= few && bands < 2 * few) {
      return {Split(lines, bands), Split(product_.panels(), few), true};
    }
    return Grid::by_rows(lines, product_.panels(), std::min(tasks, round_up(bands, few)));
  }

  void copy_band(const Element* input, int64_t item, const Range& band, Element* to) const {
    const int64_t left = std::min(slides_.x.pad_before, band_width_);
    const int64_t inside = std::min(input_.width, band_width_ - left);
    const int64_t top = slides_.y.source(band.first, 0);
    for (int64_t y = top; y < top + input_rows(band.count); ++y, to += band_pitch_) {
      if (y < 0 || y >= input_.height) {
        product_.pad(to, band_width_);
        continue;
      }
      product_.pad(to, left);
      product_.stage(to + left * pixel_pitch_, input + input_.at(item, y, 0), inside, input_);
      product_.pad(to + (left + inside) * pixel_pitch_, band_width_ - left - inside);
    }
  }

  void run_band(const Call& call, int64_t item, const Range& band, const Range& panels) const {
    auto* staged = reinterpret_cast<Element*>(call.scratch + product_.scratch_bytes());
    copy_band(call.operand<Element>(kInput), item, band, staged);
    const Rows windows{{Mode{band.count, slides_.y.stride * band_pitch_},
                        Mode{width_, slides_.x.stride * pixel_pitch_}}};
    const int64_t first_pixel = (item * height_ + band.first) * width_;
    for_each_block(
        {0, band.count * width_}, product_.block_rows(), variant_.tile_height(),
        [&](const Range& pixels) {
          RowTable<const Element> inputs;
          windows.point<const Element>(staged, pixels, inputs.data());
          product_.run(call, inputs.data(), {first_pixel + pixels.first, pixels.count}, panels);
        });
  }

  Variant variant_;
  Image input_;
  Slides slides_;
  int64_t height_;
  int64_t width_;
  int64_t band_width_;
  int64_t pixel_pitch_;
  int64_t band_pitch_;
  Product product_;
  int64_t band_height_;
  Grid grid_;
};

}  // namespace

void add_conv(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<ConvJob<FloatProduct>>(kernels, "conv", {isa});
  add_tiled_kernels<ConvJob<IntegerProduct>>(
      kernels, "int8_conv", {.isa = isa, .spare_registers = kSpareIntegerRegisters});
}

}  // namespace edgewise::cpu
