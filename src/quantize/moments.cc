#include "quantize/moments.h"

#include <cmath>
#include <numbers>

namespace edgewise::quant {

PatchMoments::PatchMoments(const Graph& graph, const Node& layer, int64_t block_size)
    : filters_(graph, layer),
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
  Dims at(window_.size(), 0), tap(window_.size(), 0);
  Shape kernel = at;
  for (size_t axis = window_.size(); axis-- > 0; position /= output_[axis + 2]) {
    at[axis] = position % output_[axis + 2];
    kernel[axis] = window_[axis].size;
  }
  const int64_t channels = input_[1];
  for (int64_t t = 0; t < filters_.taps; ++t, advance(tap, kernel)) {
    int64_t pixel = position;  // What is left of it is the item of the batch.
    bool is_inside = true;
    for (size_t axis = 0; axis < window_.size(); ++axis) {
      const int64_t source = window_[axis].source(at[axis], tap[axis]);
      is_inside = is_inside && source >= 0 && source < input_[axis + 2];
      pixel = pixel * input_[axis + 2] + source;
    }
    for (int64_t c = 0; c < channels; ++c) {
      patch[c * filters_.taps + t] = is_inside ? input[pixel * channels + c] : 0;
    }
  }
}

void PatchMoments::add(std::span<const float> input, int64_t count) {
  const int64_t positions = element_count(output_) / output_[1], length = std::ssize(sums_);
  count = std::min(count, positions);
  std::vector<float> patches(count * length);
  for (int64_t i = 0; i < count; ++i, ++patches_) {
    // Multiples of the golden ratio cover the positions evenly, and fall in step with no stride.
    const double place = std::fmod(static_cast<double>(patches_) * std::numbers::phi, 1);
    float* patch = &patches[i * length];
    gather(input, count == positions ? i : static_cast<int64_t>(place * positions), patch);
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

}  // namespace edgewise::quant
