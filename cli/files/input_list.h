#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "edgewise/tensor.h"

namespace edgewise::cli {

/// The files of many inferences.
struct InputList {
  struct Entry {
    /// Names it in errors, such as "list.txt, line 3". Empty for a file found in a folder.
    std::string place;
    /// One for each input of the model, in its order. They exist.
    std::vector<std::filesystem::path> files;
  };

  std::vector<Entry> entries;
  /// What a leading line that starts with '%' names: the outputs that are wanted.
  std::vector<std::string> output_tensors;
  /// Sentences that name what was left out of a folder.
  std::vector<std::string> omissions;
};

/// Reads a list as SNPE and QAIRT take it, or else lists the images and tensors under a folder.
///
/// A line has a path for each input: as "name:=path", or bare and in the model's order. A path may
/// hold spaces or be quoted. A relative one starts from the working folder or from the list's.
/// A line that starts with '#', which names output layers in SNPE, is skipped unless it is a path.
/// The list that is returned is never empty.
InputList read_input_list(const std::filesystem::path& path, std::span<const TensorInfo> inputs,
                          const std::filesystem::path& output_folder = {});

/// Finds the images and tensors under `folder`, and under each folder that is linked there, once.
/// It leaves out what is hidden, and the results in `output_folder`, which may be empty. The
/// results of other runs count only if there is nothing else. The entries are sorted by path.
InputList find_samples(const std::filesystem::path& folder,
                       const std::filesystem::path& output_folder);

}  // namespace edgewise::cli
