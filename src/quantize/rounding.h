// Rounds the weights of a layer, and corrects its bias for their errors.
#pragma once

#include "graph/graph.h"
#include "quantize/channels.h"
#include "quantize/edits.h"

namespace edgewise::quant {

/// The mean and the covariance of the patches that a layer's filters are multiplied with. Only
/// blocks along the diagonal are kept, so time and memory are linear in a filter's length.
class PatchMoments {
 public:
  /// Consecutive elements of the filters of one group.
  struct Block {
    int64_t group;
    int64_t first;
    int64_t size;
    /// Sums of products, as a lower triangle in a square.
    std::vector<float> products;
  };

  /// A block has about `block_size` elements. With 0 only means are kept.
  PatchMoments(const Graph& graph, const Node& layer, int64_t block_size);

  /// Takes up to `count` patches from an input of any size that has its channels last.
  void add(const Tensor& input, int64_t count);

  int64_t patches() const { return patches_; }
  std::span<const Block> blocks() const { return blocks_; }
  double mean(int64_t group, int64_t element) const;
  /// Of two elements of a block, with j <= i.
  double covariance(const Block& block, int64_t i, int64_t j) const;

 private:
  void resize(const Shape& channels_last);
  void gather(std::span<const float> input, int64_t position, float* patch) const;

  Filters filters_;
  Window window_;
  Shape input_;
  Shape output_;
  std::vector<Block> blocks_;
  /// The first patch. Sums are of differences from it, so that a large mean does not swamp them.
  std::vector<float> origin_;
  std::vector<double> sums_;
  int64_t patches_ = 0;
};

struct RoundingOptions {
  int bits = 8;
  bool correct_bias = true;
  /// The step of the layer's input, if it had 8 bits.
  float input_scale = 1;
  /// One for each filter, if they are not to be chosen.
  std::span<const double> scales;
};

struct RoundedLayer {
  /// Floats that are whole multiples of their filter's scale.
  Tensor weights;
  Floats scales;
  Tensor bias;
};

/// Rounds weights symmetrically, with a scale for each filter. Where `moments` has blocks, each
/// weight's error is passed on to the later weights whose inputs correlate with its own (GPTQ, in
/// its LDL form), so that the errors cancel in the sum.
RoundedLayer round_layer(const Tensor& weights, const Tensor& bias, const PatchMoments& moments,
                         const RoundingOptions& options);

/// Rounds each row of a matrix symmetrically.
Int8Table round_table(const Tensor& table);

}  // namespace edgewise::quant
