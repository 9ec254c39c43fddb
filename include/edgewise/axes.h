// What the axes of a model's inputs and outputs stand for, which a shape alone does not tell.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "edgewise/session.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// Where an image has its channels. Its spatial axes are the others from `first` on, so the
/// channels are either axis `first` or the last.
struct ImageAxes {
  size_t first = 1;
  bool has_channels_last = false;

  bool operator==(const ImageAxes&) const = default;
};

struct InputAxes {
  /// Set if convolutions or pools slide along two or more axes of the input, and all agree.
  std::optional<ImageAxes> image;
  /// Whether axis 1 counts the matrices of a matmul of two activations, as attention's heads do.
  bool has_heads = false;
  /// Whether a container was compiled with a layout for the input. That sets `image` too, if the
  /// graph does not.
  bool has_stored_layout = false;
};

/// How one output is shared out among the items of a batch.
struct BatchSplit {
  /// The part of `output` that was computed from `item`, and from no other, but for the scales of
  /// dynamic quantization. Requires is_possible.
  OwnedTensor part(const TensorView& output, int64_t item) const;

  bool is_possible = true;
  /// If it is not, the model's node at which items may first meet. Empty if they never do, but no
  /// axis parts them.
  std::string mixer;

  size_t axis = 0;
  /// The item at each index along `axis`. Empty if no item bears on the output, so that each has
  /// the whole of it.
  std::vector<int64_t> items;
};

// Both read the model's graph, at the sizes that `shapes` gives every input.

/// By the name of the input.
std::map<std::string, InputAxes> input_axes(const std::filesystem::path& model,
                                            const Shapes& shapes);

/// By the name of the output, for a session with `options` whose inputs all have the items along
/// axis 0. Throws UnsupportedError if shapes within the model depend on the values of the batch.
std::map<std::string, BatchSplit> batch_splits(const std::filesystem::path& model,
                                               const Shapes& shapes,
                                               const SessionOptions& options = {});

}  // namespace edgewise
#pragma GCC visibility pop
