// A mapping shows what its file holds now, so `cp new old` changes it under its reader. Renaming
// another file into its place, or deleting it, does not. Readers use these to notice.
#pragma once

#include <atomic>
#include <functional>

#include "base/file.h"

namespace edgewise {

/// For map_file(). `path` is for messages.
Bytes map_descriptor(int descriptor, size_t size, const std::filesystem::path& path);

/// Throws if a file that this thread has mapped, and that has no FileWatch, has been written to
/// since. Whatever was made from it must then be thrown away.
void require_mapped_files_unchanged();

class Mapping;

/// Watches a file that stays mapped for long. Any thread may use it.
class FileWatch {
 public:
  /// `verify` reads `file`, and throws an Error if it does not hold what it did.
  FileWatch(const Bytes& file, std::function<void()> verify);

  /// Differs after anything was done to the file. It costs one system call.
  uint64_t version() const;
  /// Throws if the contents have changed, and otherwise returns the version that was found intact.
  uint64_t check();

 private:
  Bytes file_;
  Mapping* mapping_ = nullptr;  ///< Null for a copy in memory.
  std::function<void()> verify_;
  std::atomic<uint64_t> intact_ = 0;
};

}  // namespace edgewise
