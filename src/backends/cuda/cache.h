#pragma once

#include <filesystem>
#include <optional>

#include "program/device.h"

namespace edgewise::cuda {

/// Keeps compiled kernels and verdicts for later processes, each in a file of its own. A key is one
/// line that says all that its value depends on. Any thread may use it.
class Cache {
 public:
  explicit Cache(const DeviceOptions& options) : options_(options) {}

  /// Empty if there is no cache folder.
  std::filesystem::path path_of(const std::string& key, std::string_view extension) const;
  /// Empty if it is absent or damaged.
  std::optional<std::string> read(const std::string& key, std::string_view extension) const;
  /// A failure is only a notice, and only the first time.
  void write(const std::string& key, std::string_view extension, std::string_view value) const;

 private:
  const DeviceOptions& options_;
  mutable std::atomic<bool> has_failed_ = false;
};

}  // namespace edgewise::cuda
