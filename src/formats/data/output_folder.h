#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "edgewise/tensor.h"

namespace edgewise {

enum class TensorFormat : uint8_t { kRaw, kNpy };

/// A relative path that stays inside its folder, for the model's output number `position`.
///
/// An ordinary name is kept, and "/" in it makes subfolders, as in SNPE. Any other is shortened to
/// safe characters and ends in "~position", which no ordinary name does, so paths never collide.
std::filesystem::path tensor_file_name(std::string_view name, size_t position, TensorFormat format);

/// Writes a folder of tensors, one file each. Until commit() no earlier file is touched, and
/// nothing is left behind if the writer is destroyed.
class OutputFolder {
 public:
  OutputFolder(std::filesystem::path folder, TensorFormat format);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Returns the path that the file will have.
  std::filesystem::path add(const TensorView& tensor);
  void commit();

 private:
  void create_folders(const std::filesystem::path& folder);

  std::filesystem::path folder_;
  TensorFormat format_;
  std::list<AtomicFile> files_;
  std::vector<std::filesystem::path> created_;  // Outermost first.
};

}  // namespace edgewise
