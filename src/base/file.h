#pragma once

#include <atomic>
#include <functional>

#include "edgewise/file.h"

namespace edgewise {

/// Our folder within the user's cache folder. Empty if the user has none.
std::filesystem::path cache_folder();

/// As read_file(), but maps all except a small file. A mapping shows what its file holds now, so
/// `cp new old` changes it under its reader, who notices by what follows here. Renaming another
/// file into its place, or deleting it, does no harm.
Bytes map_file(const std::filesystem::path& path);

/// Throws if a file that this thread has mapped, and that has no FileWatch, has been written to
/// since. Whatever was made from it must then be thrown away.
void require_mapped_files_unchanged();

/// Throws for the errno `error`: a SystemError if the disk is to blame, and else an InputError.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, std::string_view what,
                                int error);

class Mapping;

/// Watches a file that stays mapped for long. Any thread may use it.
class FileWatch {
 public:
  /// Comes first, once at most. `verify` reads `file`, and throws an Error if it has changed.
  void start(const Bytes& file, std::function<void()> verify);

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
