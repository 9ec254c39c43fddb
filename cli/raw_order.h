// A raw file's size is the same whether its channels come first or last.
#pragma once

#include <map>
#include <span>

#include "base/tensor.h"
#include "flag_values.h"
#include "passes/input_axes.h"

namespace edgewise::cli {

/// Brings the tensors of raw files into the model's order, and refuses to guess at either order.
class RawOrder {
 public:
  /// `inputs` are all of those of the file `model`, with the sizes that they are given.
  RawOrder(std::string model, RawLayouts layouts, std::vector<TensorInfo> inputs);

  /// `file` has a raw file's elements, under the shape of input number `input` or of one item of
  /// it.
  Tensor arrange(const Tensor& file, size_t input);

 private:
  /// The axes of an image whose file has its channels at the other end. Empty if nothing moves.
  std::optional<ImageAxes> axes_to_move(const TensorInfo& input);
  void require_evident_order(const TensorInfo& input);
  /// As the graph or else the container tells them.
  std::optional<ImageAxes> known_axes(const TensorInfo& input);
  const InputAxes& in_graph(const TensorInfo& input);
  /// Whether no input of another shape could be the image that a layout without a name is for.
  bool is_only_kind_of_image(const TensorInfo& input);

  std::string model_;
  RawLayouts layouts_;
  std::vector<TensorInfo> inputs_;
  /// What a container was compiled with as --input-layout.
  TensorLayouts stored_;
  /// It takes a second read of the model, so it waits until a file needs it.
  std::optional<std::map<std::string, InputAxes>> in_graph_;
};

}  // namespace edgewise::cli
