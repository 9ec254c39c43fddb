#include "samples.h"

#include "base/error.h"

namespace edgewise::cli {

Samples::Samples(const std::filesystem::path& list, std::span<const TensorInfo> inputs,
                 FileSettings settings)
    : inputs_(inputs.begin(), inputs.end()),
      list_(read_input_list(list, inputs)),
      settings_(std::move(settings)),
      tensors_(inputs.size()),
      views_(inputs.size()) {}

std::string Samples::label(size_t i) const {
  const InputList::Entry& entry = list_.entries[i];
  return entry.place.empty() ? entry.files[0].string() : entry.place;
}

std::span<const TensorView> Samples::read(size_t i) {
  const InputList::Entry& entry = list_.entries[i];
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const TensorInfo& info = inputs_[input];
    const auto read_file = [&] { return read_input(entry.files[input], info, settings_); };
    const Tensor& tensor = tensors_[input] =
        entry.place.empty() ? read_file() : in_context(entry.place, read_file);
    views_[input] = {info.name, info.dtype, tensor.shape(), tensor.storage()};
  }
  // What was worth a notice for one line would be so for all.
  settings_.on_notice = [](std::string_view) {};
  return views_;
}

}  // namespace edgewise::cli
