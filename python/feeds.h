// Dicts of arrays and images, as the inputs of a model.
#pragma once

#include "arrays.h"

namespace edgewise::python {

bool is_pillow_image(nb::handle value);

/// What images are preprocessed for.
struct ImageTarget {
  std::span<const TensorInfo> inputs;
  const ImageSettings& settings;

  /// From a Pillow image, or an array of RGB or grey pixels. An empty `name` is the only input's.
  OwnedTensor preprocess(std::string_view name, nb::handle image) const;
};

/// From a mapping of names to arrays or Pillow images, which an error calls `name`. Destroy the
/// tensors with the GIL.
std::vector<NamedTensor> to_feeds(nb::handle inputs, std::string_view name,
                                  const ImageTarget& target);

/// The keywords that would give these settings.
nb::dict to_keywords(const ImageSettings& image);

/// An iterator over an argument that holds such mappings.
nb::object iterate_samples(nb::handle samples);
/// Invalid at the end.
nb::object next_of(nb::handle iterator);

/// Calls `body`, and names `sample` in any Error that it throws.
template <typename Body>
void in_sample(const std::string& sample, const Body& body) {
  try {
    body();
  } catch (Error& error) {
    error.add_context(sample);
    throw;
  }
}

}  // namespace edgewise::python
