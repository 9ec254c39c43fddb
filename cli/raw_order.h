// A raw file's size is the same whether its channels come first or last.
#pragma once

#include "edgewise/axes.h"
#include "edgewise/tensor_data.h"

namespace edgewise::cli {

/// The order of a raw file: channels first, channels last, or as the model has its input.
enum class RawLayout : uint8_t { kNchw, kNhwc, kModel };
/// By the name of the input. The one under the empty name is for all other images.
using RawLayouts = std::map<std::string, RawLayout>;

/// Brings the tensors of raw files into the model's order, and refuses to guess at either order.
class RawOrder {
 public:
  /// `inputs` are all of those of the file `model`, with the sizes that they are given.
  RawOrder(std::string model, RawLayouts layouts, std::vector<TensorInfo> inputs);

  /// `file` has a raw file's elements, under the shape of input number `input` or of one item of
  /// it.
  OwnedTensor arrange(const OwnedTensor& file, size_t input);

 private:
  /// The axes of an image whose file has its channels at the other end. Empty if nothing moves.
  std::optional<ImageAxes> axes_to_move(const TensorInfo& input);
  void require_evident_order(const TensorInfo& input);
  const InputAxes& axes_of(const TensorInfo& input);
  /// Whether no input of another shape could be the image that a layout without a name is for.
  bool is_only_kind_of_image(const TensorInfo& input);

  std::string model_;
  RawLayouts layouts_;
  std::vector<TensorInfo> inputs_;
  /// Finding them takes time, so it waits until a file needs them.
  std::optional<std::map<std::string, InputAxes>> axes_;
};

}  // namespace edgewise::cli
