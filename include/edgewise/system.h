// What an app or a command needs of the operating system, in one form for all of them.
#pragma once

#include <cstdint>
#include <cstdio>

#include "edgewise/file.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// `size` bytes from `offset` of a file that is open, such as an asset within an APK. They are
/// mapped if they are many and the offset is a multiple of 64, and otherwise copied. The descriptor
/// may be closed afterwards.
Bytes map_file_part(int descriptor, int64_t offset, int64_t size);

/// Keeps other processes, and other such locks, out of a folder while it lives.
class FolderLock {
 public:
  /// It does not wait.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Both are false on a file system that has no locks.
  bool is_held() const { return descriptor_ >= 0; }
  bool is_held_by_another() const { return is_held_by_another_; }

 private:
  int descriptor_;
  bool is_held_by_another_;
};

/// For the start of a program's main(). A limit on the size of files becomes an error like a full
/// disk. On Windows, the console takes UTF-8 and escape codes, and other output is left as it is.
void set_up_command();

bool is_terminal(std::FILE* stream);

/// The most memory that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace edgewise
#pragma GCC visibility pop
