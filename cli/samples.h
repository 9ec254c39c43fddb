#pragma once

#include "files/input_list.h"
#include "inputs.h"

namespace edgewise::cli {

/// The tensors of an input list, one inference at a time.
///
/// If the model takes a fixed batch and the files hold single items, consecutive lines make up a
/// batch. The last batch is filled from the start of the list, since zeros would skew a
/// calibration.
class Samples {
 public:
  /// Throws unless every line is well formed and every file exists. If `list` is a folder, the
  /// results in `output_folder` are left out, and notices name all that is.
  /// `inputs` are those of the file `model`.
  Samples(const std::filesystem::path& list, const std::string& model,
          std::span<const TensorInfo> inputs, FileSettings settings, const RawLayouts& raw_layouts,
          const std::filesystem::path& output_folder = {});

  const InputList& list() const { return list_; }
  /// Those of all lines.
  std::vector<std::filesystem::path> files() const;
  size_t lines_per_inference() const { return lines_per_inference_; }
  /// The number of inferences.
  size_t size() const { return (list_.entries.size() - 1) / lines_per_inference_ + 1; }
  /// Names entry `line` of the list: its place, or its file if it was found in a folder.
  std::string line_label(size_t line) const;
  std::string label(size_t inference) const;

  /// Errors name the line.
  Inputs read(size_t inference);

 private:
  bool holds_single_items() const;
  /// The inputs, with the sizes that the first inference gives them.
  std::vector<TensorInfo> first_inputs();
  OwnedTensor read_file(size_t line, size_t input);
  OwnedTensor read_batch(size_t first_line, size_t input);

  /// What each file holds.
  std::vector<TensorInfo> inputs_;
  InputList list_;
  FileSettings settings_;
  std::optional<RawOrder> raw_order_;
  size_t lines_per_inference_ = 1;
  size_t files_read_ = 0;
};

}  // namespace edgewise::cli
