#include "samples.h"

#include <algorithm>

#include "files/errors.h"
#include "model.h"

namespace edgewise::cli {
namespace {

/// The size of axis 0 if all inputs have the same, and otherwise 1.
int64_t common_batch(std::span<const TensorInfo> inputs) {
  const auto batch_of = [](const TensorInfo& input) {
    return input.shape.size() < 2 ? 1 : std::max<int64_t>(input.shape[0], 1);
  };
  const int64_t batch = batch_of(inputs[0]);
  return std::ranges::count(inputs, batch, batch_of) == std::ssize(inputs) ? batch : 1;
}

}  // namespace

Samples::Samples(const std::filesystem::path& list, const std::string& model,
                 std::span<const TensorInfo> inputs, FileSettings settings,
                 const RawLayouts& raw_layouts, const std::filesystem::path& output_folder)
    : inputs_(inputs.begin(), inputs.end()),
      list_(read_input_list(list, inputs, output_folder)),
      settings_(std::move(settings)) {
  for (const std::string& omission : list_.omissions) settings_.on_notice(omission);
  if (common_batch(inputs) > 1 && holds_single_items()) {
    lines_per_inference_ = common_batch(inputs);
    for (TensorInfo& input : inputs_) input.shape[0] = 1;
  }
  raw_order_.emplace(model, raw_layouts, first_inputs());
}

std::vector<TensorInfo> Samples::first_inputs() {
  std::vector<TensorInfo> inputs = inputs_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].shape = read_file(0, i).shape;
    if (lines_per_inference_ > 1) inputs[i].shape[0] = static_cast<int64_t>(lines_per_inference_);
  }
  return inputs;
}

bool Samples::holds_single_items() const {
  FileSettings quiet = settings_;
  quiet.on_notice = ignore_notice;
  const std::vector<std::filesystem::path>& files = list_.entries[0].files;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      read_input(files[i], inputs_[i], quiet);
    } catch (const Error&) {
      return true;  // If the file is no single item either, reading it as one will say so.
    }
    if (!is_raw_file(files[i]) || std::ranges::count(inputs_[i].shape, kDynamic) == 0) return false;
  }
  fail("{}: its size fits both one item and a whole batch of input {}; give --shape, or use .npy",
       files[0].string(), describe({inputs_.data(), 1}));
}

std::vector<std::filesystem::path> Samples::files() const {
  std::vector<std::filesystem::path> files;
  for (const InputList::Entry& entry : list_.entries) {
    files.insert(files.end(), entry.files.begin(), entry.files.end());
  }
  return files;
}

std::string Samples::line_label(size_t line) const {
  const InputList::Entry& entry = list_.entries[line];
  return entry.place.empty() ? entry.files[0].string() : entry.place;
}

std::string Samples::label(size_t inference) const {
  const std::string first = line_label(inference * lines_per_inference_);
  const size_t last = ((inference + 1) * lines_per_inference_ - 1) % list_.entries.size();
  return lines_per_inference_ == 1
             ? first
             : fmt::format("the batch from {} to {}", first, line_label(last));
}

OwnedTensor Samples::read_file(size_t line, size_t input) {
  // What was worth a notice in the first files would be so in all.
  if (++files_read_ > inputs_.size()) settings_.on_notice = ignore_notice;
  const InputList::Entry& entry = list_.entries[line];
  return in_context(entry.place, [&] {
    const std::filesystem::path& file = entry.files[input];
    OwnedTensor tensor = read_input(file, inputs_[input], settings_);
    if (!raw_order_ || !is_raw_file(file)) return tensor;
    return in_context(file.string(), [&] { return raw_order_->arrange(tensor, input); });
  });
}

OwnedTensor Samples::read_batch(size_t first_line, size_t input) {
  OwnedTensor first = read_file(first_line, input);
  if (lines_per_inference_ == 1) return first;
  std::vector<int64_t> shape = first.shape;
  shape[0] = static_cast<int64_t>(lines_per_inference_);
  OwnedTensor batch = zero_tensor(first.dtype, shape);
  auto* end = static_cast<std::byte*>(batch.data.get());
  for (size_t i = 0; i < lines_per_inference_; ++i) {
    const size_t line = (first_line + i) % list_.entries.size();
    const OwnedTensor item = i == 0 ? first : read_file(line, input);
    require(item.shape == first.shape, "{}: it holds {}, but its batch starts with {}",
            line_label(line), type_name(item.dtype, item.shape),
            type_name(first.dtype, first.shape));
    end = std::ranges::copy(bytes_in(item.view()), end).out;
  }
  return batch;
}

Inputs Samples::read(size_t inference) {
  Inputs inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs.add(inputs_[i].name, read_batch(inference * lines_per_inference_, i));
  }
  return inputs;
}

}  // namespace edgewise::cli
