#pragma once

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/platform/files.h"

namespace edgewise {

/// A new private folder, which goes with all that is in it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent) {
    const auto folder = platform::create_private_folder(parent / "edgewise-");
    if (!folder) fail<SystemError>("cannot write to {}: {}", parent.string(), std::strerror(errno));
    path = *folder;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace edgewise
