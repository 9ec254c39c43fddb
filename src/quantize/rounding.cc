#include "quantize/rounding.h"

#include "ops/convolution.h"
#include "quantize/dataset.h"

namespace edgewise::quant {
namespace {

/// With fewer patches, moments say more about the samples than about the layer.
constexpr int64_t kLeastPatches = 16;
constexpr float kLeastScale = 1e-20F;

struct Grid {
  float scale;
  float lowest;
  float highest;

  float round(float x) const { return std::rint(std::clamp(x / scale, lowest, highest)) * scale; }
};

/// Eight bits are enough to keep the largest weight. With fewer it pays to clip.
float filter_scale(std::span<const float> filter, int bits, float highest) {
  float largest = 0;
  for (const float weight : filter) largest = std::max(largest, std::abs(weight));
  float best = largest / highest;
  double least = HUGE_VAL;
  for (int percent = 100; percent >= 50 && bits < 8 && largest > 0; percent -= 5) {
    const Grid grid{largest / highest * static_cast<float>(percent) / 100, -highest, highest};
    double error = 0;
    for (const float weight : filter) error += std::pow(weight - grid.round(weight), 2);
    if (error < least) best = grid.scale;
    least = std::min(least, error);
  }
  return best;
}

std::vector<Grid> choose_grids(const Tensor& weights, const Tensor& bias,
                               const RoundingOptions& options) {
  // Integer runtimes hold the bias as an int32 multiple of input scale times weight scale. This
  // many steps leave room for a 16-bit input and for the sum.
  constexpr double kMostBiasSteps = 1 << 22;

  const Filters filters(weights.shape());
  const float highest = std::exp2(options.bits - 1) - 1;
  std::vector<Grid> grids;
  for (int64_t i = 0; i < filters.count; ++i) {
    if (!options.scales.empty()) {
      grids.push_back({static_cast<float>(options.scales[i]), -highest - 1, highest});
      continue;
    }
    const float for_bias = std::abs(bias.get(i)) / (options.input_scale * kMostBiasSteps);
    const float for_weights = filter_scale(filters.row(weights, i), options.bits, highest);
    grids.push_back({std::max({for_weights, for_bias, kLeastScale}), -highest, highest});
  }
  return grids;
}

/// The strictly upper triangular U of H = (U + I) D (U + I)^T, where H is the block's damped
/// second moment. Row k says how much of weight k's error each later weight takes over.
std::vector<float> error_feedback(const PatchMoments& moments, const PatchMoments::Block& block,
                                  bool with_means) {
  const int64_t n = block.size;
  std::vector<double> h(n * n), means(n);
  for (int64_t i = 0; i < n && with_means; ++i)
    means[i] = moments.mean(block.group, block.first + i);
  double trace = 0;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j)
      h[i * n + j] = moments.covariance(block, i, j) + means[i] * means[j];
    trace += h[i * n + i];
  }
  // The fewer the patches, the less their correlations are trusted.
  const double doubt = static_cast<double>(n) / static_cast<double>(moments.patches());
  for (int64_t i = 0; i < n; ++i) h[i * n + i] += h[i * n + i] * doubt + 0.01 * trace / n;

  std::vector<float> feedback(n * n);
  for (int64_t k = n; k-- > 0;) {
    const double* pivot_row = &h[k * n];
    if (!std::isnormal(pivot_row[k]) || pivot_row[k] < 0) return std::vector<float>(n * n);
    for (int64_t i = 0; i < k; ++i) {
      const double share = pivot_row[i] / pivot_row[k];
      feedback[i * n + k] = static_cast<float>(share);
      for (int64_t j = 0; j <= i; ++j) h[i * n + j] -= share * pivot_row[j];
    }
  }
  return feedback;
}

void round_with_feedback(std::span<float> weights, const Grid& grid,
                         std::span<const float> feedback, std::vector<float>& targets) {
  const size_t n = weights.size();
  targets.assign(weights.begin(), weights.end());
  for (size_t k = 0; k < n; ++k) {
    const float rounded = grid.round(targets[k]), error = weights[k] - rounded;
    weights[k] = rounded;
    for (size_t j = k + 1; j < n; ++j) targets[j] += error * feedback[k * n + j];
  }
}

/// Adds to the bias what the rounded weights lose on the mean patch.
void correct_bias(const Tensor& exact, const PatchMoments& moments, RoundedLayer& layer) {
  const Filters filters(exact.shape());
  for (int64_t i = 0; i < filters.count; ++i) {
    const std::span<float> before = filters.row(exact, i), after = filters.row(layer.weights, i);
    const int64_t group = filters.group_of(i);
    double error = 0;
    for (size_t k = 0; k < after.size(); ++k)
      error += (before[k] - after[k]) * moments.mean(group, k);
    layer.bias.data<float>()[i] += static_cast<float>(error);
  }
}

}  // namespace

PatchMoments::PatchMoments(const Graph& graph, const Node& layer, int64_t block_size)
    : filters_(graph.shape(layer.inputs[weighted::kWeights])),
      window_(weighted::window(layer.op, graph.shape(layer.inputs[weighted::kWeights]))),
      input_(graph.shape(layer.inputs[weighted::kInput])),
      output_(graph.shape(layer.outputs[0])),
      sums_(filters_.groups * filters_.length()) {
  // Neighbouring pixels correlate most, so the taps of a channel stay in one block if they fit.
  const int64_t size = block_size - (filters_.taps < block_size ? block_size % filters_.taps : 0);
  for (int64_t group = 0; group < filters_.groups && size > 0; ++group) {
    for (int64_t first = 0; first < filters_.length(); first += size) {
      const int64_t n = std::min(size, filters_.length() - first);
      blocks_.push_back({group, first, n, std::vector<float>(n * n)});
    }
  }
}

void PatchMoments::gather(std::span<const float> input, int64_t position, float* patch) const {
  Dims at(output_.size(), 0), tap(window_.size(), 0);
  Shape kernel = tap;
  for (size_t axis = window_.size(); axis-- > 0; position /= output_[axis + 2]) {
    at[axis + 2] = position % output_[axis + 2];
    kernel[axis] = window_[axis].size;
  }
  // What is left of `position` is the item of the batch.
  const int64_t channels = input_[1], first_pixel = position * element_count(input_.from(2));
  for (int64_t t = 0; t < filters_.taps; ++t, advance(tap, kernel)) {
    const int64_t pixel = weighted::source_pixel(window_, input_, at, tap);
    for (int64_t c = 0; c < channels; ++c) {
      patch[c * filters_.taps + t] = pixel < 0 ? 0 : input[(first_pixel + pixel) * channels + c];
    }
  }
}

void PatchMoments::resize(const Shape& channels_last) {
  // The layer may have merged the leading axes, or added one to the pixels of a sequence.
  input_[0] = element_count(channels_last) / input_[1];
  for (size_t axis = input_.size(), given = channels_last.size() - 1; axis-- > 2;) {
    input_[axis] = given > 1 ? channels_last[--given] : Size(1);
    const Slide& slide = window_[axis - 2];
    const int64_t room = input_[axis] + slide.pad_before + slide.pad_after - slide.reach();
    output_[axis] = std::max<int64_t>(room, 0) / slide.stride + 1;
    input_[0] /= input_[axis];
  }
  output_[0] = input_[0];
}

void PatchMoments::add(const Tensor& input, int64_t count) {
  if (input.count() == 0) return;
  resize(input.shape());
  const int64_t positions = element_count(output_) / output_[1], length = std::ssize(sums_);
  count = std::min(count, positions);
  std::vector<float> patches(count * length);
  for (int64_t i = 0; i < count; ++i, ++patches_) {
    float* patch = &patches[i * length];
    gather(floats_of(input), count == positions ? i : scattered_index(patches_, positions), patch);
    if (origin_.empty()) origin_.assign(patch, patch + length);
    for (int64_t k = 0; k < length; ++k) sums_[k] += patch[k] -= origin_[k];
  }
  for (Block& block : blocks_) {
    for (int64_t patch = 0; patch < count; ++patch) {
      const float* x = &patches[patch * length + block.group * filters_.length() + block.first];
      for (int64_t i = 0; i < block.size; ++i) {
        const float factor = x[i];
        if (factor == 0) continue;
        float* __restrict row = &block.products[i * block.size];
        for (int64_t j = 0; j <= i; ++j) row[j] += factor * x[j];
      }
    }
  }
}

double PatchMoments::mean(int64_t group, int64_t element) const {
  const int64_t k = group * filters_.length() + element;
  return origin_[k] + sums_[k] / patches_;
}

double PatchMoments::covariance(const Block& block, int64_t i, int64_t j) const {
  const double* sums = &sums_[block.group * filters_.length() + block.first];
  return (block.products[i * block.size + j] - sums[i] * sums[j] / patches_) / patches_;
}

RoundedLayer round_layer(const Tensor& weights, const Tensor& bias, const PatchMoments& moments,
                         const RoundingOptions& options) {
  const Tensor exact = weights.dense();
  const Filters filters(exact.shape());
  const std::vector<Grid> grids = choose_grids(exact, bias, options);
  RoundedLayer layer{exact.copy(), {}, bias.copy()};
  for (const Grid& grid : grids) layer.scales.push_back(grid.scale);

  // Weights that are never negative, such as a mel filter bank's, often feed a root or a logarithm.
  // Passing their errors on, to each other or to the bias, could make a sum of powers negative.
  const bool has_moments = moments.patches() >= kLeastPatches &&
                           std::ranges::any_of(floats_of(exact), [](float x) { return x < 0; });
  if (has_moments && !moments.blocks().empty()) {
    const int64_t per_group = filters.count / filters.groups;
    std::vector<float> targets;
    for (const PatchMoments::Block& block : moments.blocks()) {
      const std::vector<float> feedback = error_feedback(moments, block, !options.correct_bias);
      for (int64_t i = block.group * per_group, end = i + per_group; i < end; ++i) {
        round_with_feedback(filters.row(layer.weights, i).subspan(block.first, block.size),
                            grids[i], feedback, targets);
      }
    }
  } else {
    for (int64_t i = 0; i < filters.count; ++i) {
      for (float& weight : filters.row(layer.weights, i)) weight = grids[i].round(weight);
    }
  }
  if (has_moments && options.correct_bias) correct_bias(exact, moments, layer);
  return layer;
}

Int8Table round_table(const Tensor& table) {
  const Tensor dense = table.dense();
  const int64_t rows = table.shape()[0], width = table.shape()[1];
  Int8Table result{Tensor({DType::kInt8, table.shape()}), Tensor({DType::kFloat32, {rows, 1}})};
  for (int64_t i = 0; i < rows; ++i) {
    const std::span<const float> row = floats_of(dense).subspan(i * width, width);
    const float scale = std::max(filter_scale(row, 8, INT8_MAX), kLeastScale);
    result.scales.data<float>()[i] = scale;
    std::ranges::transform(row, result.bytes.data<int8_t>() + i * width,
                           [&](float x) { return static_cast<int8_t>(std::rint(x / scale)); });
  }
  return result;
}

}  // namespace edgewise::quant
