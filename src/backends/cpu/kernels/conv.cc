// Direct convolution, with any groups, strides and dilations.
//
// A band of input rows is copied once into scratch, padded and channels-last. There every output
// pixel finds its taps at the same offsets, so the product reads them in place: no im2col buffer.
#include "backends/cpu/parts/move.h"
#include "backends/cpu/parts/weighted.h"

namespace edgewise::cpu {
namespace {

using namespace weighted;

class ConvJob final : public Job {
 public:
  struct Problem {
    Image input;
    Results results;
  };

  static bool computes(const Step& step) {
    return is_weighted(step, "Conv") && is_image(step.output());
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    const Step& step = request.step;
    return {weighted_candidate(step, packed_in_panels(variant, step.inputs[kWeights]))};
  }

  static std::optional<Problem> read(const Variant& variant, const Step& step) {
    const std::optional<Image> input = Image::of(step.inputs[kInput]);
    const std::optional<Results> results = Results::of(variant, step);
    if (!input || !results) return std::nullopt;
    return Problem{*input, *results};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Image& x = problem.input;
    const double row = move_cycles(variant.isa, pixel_loop(x, x.width), channel_loop(x));
    return WeightedProduct::cycles(variant, step) + static_cast<double>(x.batch * x.height) * row;
  }

  ConvJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : variant_(variant),
        input_(problem.input),
        slides_(step),
        height_(step.output().shape()[2]),
        width_(element_count(step.output().shape().from(3))),
        band_width_((width_ - 1) * slides_.x.stride + slides_.x.reach()),
        band_pitch_(element_count(Shape{band_width_, input_.channels})),
        product_(variant, step, problem.results, segments(step.inputs[kWeights].shape()[2])),
        band_height_(choose_band_height()),
        grid_(share_out(workload)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    return element_count(Shape{input_rows(band_height_), band_pitch_, sizeof(float)});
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
  static Loop pixel_loop(const Image& x, int64_t count) {
    return {count, {x.channels, x.pixel_stride}};
  }
  static Loop channel_loop(const Image& x) { return {x.channels, {1, x.channel_stride}}; }

  int64_t input_rows(int64_t output_rows) const {
    return (output_rows - 1) * slides_.y.stride + slides_.y.reach();
  }

  std::vector<Segment> segments(int64_t group_inputs) const {
    std::vector<Segment> taps;
    for (int64_t y = 0; y < slides_.y.reach(); y += slides_.y.dilation) {
      for (int64_t x = 0; x < slides_.x.reach(); x += slides_.x.dilation) {
        taps.push_back({y * band_pitch_ + x * input_.channels, group_inputs});
      }
    }
    return taps;
  }

  /// What fits a share of the cache, but no less than the product wants at once.
  int64_t choose_band_height() const {
    const int64_t bytes_per_row = band_pitch_ * slides_.y.stride * int64_t{sizeof(float)};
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

  void copy_band(const float* input, int64_t item, const Range& band, float* to) const {
    const int64_t left = std::min(slides_.x.pad_before, band_width_);
    const int64_t inside = std::min(input_.width, band_width_ - left);
    const int64_t top = slides_.y.source(band.first, 0), channels = input_.channels;
    for (int64_t y = top; y < top + input_rows(band.count); ++y, to += band_pitch_) {
      if (y < 0 || y >= input_.height) {
        std::fill_n(to, band_pitch_, 0.0F);
        continue;
      }
      std::fill_n(to, left * channels, 0.0F);
      move_block(variant_.isa, to + left * channels, input + input_.at(item, y, 0),
                 pixel_loop(input_, inside), channel_loop(input_));
      std::fill(to + (left + inside) * channels, to + band_pitch_, 0.0F);
    }
  }

  void run_band(const Call& call, int64_t item, const Range& band, const Range& panels) const {
    auto* staged = reinterpret_cast<float*>(call.scratch);
    copy_band(call.operand(kInput), item, band, staged);
    const Rows windows{{Mode{band.count, slides_.y.stride * band_pitch_},
                        Mode{width_, slides_.x.stride * input_.channels}}};
    const int64_t first_pixel = (item * height_ + band.first) * width_;
    for_each_block(
        {0, band.count * width_}, product_.block_rows(), variant_.tile_height(),
        [&](const Range& pixels) {
          RowTable<const float> inputs;
          windows.point<const float>(staged, pixels, inputs.data());
          product_.run(call, inputs.data(), {first_pixel + pixels.first, pixels.count}, panels);
        });
  }

  Variant variant_;
  Image input_;
  Slides slides_;
  int64_t height_;
  int64_t width_;
  int64_t band_width_;
  int64_t band_pitch_;
  WeightedProduct product_;
  int64_t band_height_;
  Grid grid_;
};

}  // namespace

void add_conv(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<ConvJob>(kernels, "conv", isa);
}

}  // namespace edgewise::cpu
