#include "lines.h"

#include <algorithm>

#include "files/errors.h"

namespace edgewise::cli {

LineSplitter::LineSplitter(std::string model, SessionOptions options,
                           std::vector<std::string> wanted, std::string cure)
    : model_(std::move(model)),
      options_(std::move(options)),
      wanted_(std::move(wanted)),
      cure_(std::move(cure)) {}

const std::map<std::string, BatchSplit>& LineSplitter::prepare(const Shapes& shapes) {
  constexpr std::string_view kCure =
      "give files that hold a whole batch each, or run the model with a batch of 1";
  if (splits_.contains(shapes)) return splits_[shapes];
  std::map<std::string, BatchSplit> splits;
  try {
    splits = batch_splits(model_, shapes, options_);
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{}; {}", error.what(), kCure);
  }
  for (const std::string& name : wanted_) {
    const BatchSplit& split = splits.at(name);
    require<UnsupportedError>(
        split.is_possible,
        "{}: output '{}' cannot be split among the lines that make up a batch, as {}; {}{}", model_,
        name,
        split.mixer.empty() ? "none of its axes has a part for each"
                            : fmt::format("node '{}' may mix them", split.mixer),
        cure_, kCure);
  }
  return splits_[shapes] = std::move(splits);
}

Inputs LineSplitter::parts(const Shapes& shapes, std::span<const TensorView> outputs, size_t item) {
  const std::map<std::string, BatchSplit>& splits = prepare(shapes);
  Inputs parts;
  for (const std::string& name : wanted_) {
    const TensorView& output = *std::ranges::find(outputs, name, &TensorView::name);
    parts.add(name, splits.at(name).part(output, static_cast<int64_t>(item)));
  }
  return parts;
}

}  // namespace edgewise::cli
