#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace edgewise {

struct SampleFolder {
  /// Sorted by path.
  std::vector<std::filesystem::path> samples;
  /// Sentences that name everything else, and say why it is left out.
  std::vector<std::string> omissions;
};

/// Finds the photos and tensors under `folder`, and under each folder that is linked there, once.
/// It leaves out what is hidden, and the results in `output_folder`, which may be empty. The
/// results of other runs count only if there is nothing else.
SampleFolder find_samples(const std::filesystem::path& folder,
                          const std::filesystem::path& output_folder);

}  // namespace edgewise
