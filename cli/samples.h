#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "edgewise/compile.h"
#include "formats/data/input_list.h"
#include "input_file.h"

namespace edgewise::cli {

/// The tensors of an input list, one inference at a time.
class Samples {
 public:
  /// Throws unless every line is well formed and every file exists.
  Samples(const std::filesystem::path& list, std::span<const TensorInfo> inputs,
          FileSettings settings);

  const InputList& list() const { return list_; }
  size_t size() const { return list_.entries.size(); }
  /// Its line, or its file if it was found in a folder.
  std::string label(size_t i) const;

  /// Valid until the next call. Errors name the line.
  std::span<const TensorView> read(size_t i);

 private:
  std::vector<TensorInfo> inputs_;
  InputList list_;
  FileSettings settings_;
  std::vector<Tensor> tensors_;
  std::vector<TensorView> views_;
};

}  // namespace edgewise::cli
