#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "edgewise/tensor.h"

namespace edgewise {

/// The files of many inferences.
struct InputList {
  struct Entry {
    /// Names it in errors, such as "list.txt, line 3". Empty for a file found in a folder.
    std::string place;
    /// One for each input of the model, in its order. They exist.
    std::vector<std::filesystem::path> files;
  };

  /// Never empty.
  std::vector<Entry> entries;
  /// What a leading line that starts with '%' names: the outputs that are wanted.
  std::vector<std::string> output_tensors;
  /// Sentences that name what was left out of a folder.
  std::vector<std::string> omissions;
};

/// Reads a list as SNPE and QAIRT take it, or else lists the photos and tensors under a folder.
///
/// A line has a path for each input: as "name:=path", or bare and in the model's order. A path may
/// hold spaces or be quoted. A relative one starts from the working folder or from the list's.
/// A line that starts with '#', which names output layers in SNPE, is skipped unless it is a path.
/// Of a folder, the results in `output_folder` are left out.
InputList read_input_list(const std::filesystem::path& path, std::span<const TensorInfo> inputs,
                          const std::filesystem::path& output_folder = {});

}  // namespace edgewise
