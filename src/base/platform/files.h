// Files by their descriptors, which on Windows are those of the C library. Children inherit none.
// A call that fails gives false, -1 or nothing, and sets errno.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace edgewise::platform {

struct FileStatus {
  enum class Kind : uint8_t { kFile, kFolder, kSpecial };

  Kind kind = Kind::kSpecial;
  int64_t size = 0;
  /// Both are since 1970. The second also moves with a new name or mode, and with a write whose
  /// time is set back, as by `cp -p`.
  std::chrono::nanoseconds written{}, touched{};
  /// Together they tell the file from every other.
  uint64_t device = 0, number = 0;
};

std::optional<FileStatus> status_of(int descriptor);
/// It follows links.
std::optional<FileStatus> status_of(const std::filesystem::path& path);

/// It does not wait for the writer of a pipe.
int open_to_read(const std::filesystem::path& path);
/// For writing. The file must not exist.
int create_file(const std::filesystem::path& path);
/// A file that vanishes even if the process is killed, unless give_name() has been called. It fails
/// where there is no such thing, or where it could not be named `name` later: Android denies that.
int create_unnamed(const std::filesystem::path& name);
bool give_name(int descriptor, const std::filesystem::path& name);
/// A file to write and read, in the temporary folder. It vanishes when it is closed.
int create_scratch_file();
/// A folder for this user alone, named `prefix` and six more characters.
std::optional<std::filesystem::path> create_private_folder(const std::filesystem::path& prefix);

int duplicate(int descriptor);
/// It ignores -1.
void close_file(int descriptor);

/// These give how many bytes they moved, which may be fewer than all.
int64_t read_at(int descriptor, int64_t offset, std::span<std::byte> bytes);
int64_t write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes);
/// Lets the disk begin to write, where the system can, and does not wait.
void start_flush(int descriptor, int64_t offset, int64_t size);
bool flush(int descriptor);

/// As inherit_permissions().
void copy_permissions(int descriptor, const std::filesystem::path& replaced);
/// Renames a file over any other of that name.
bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to);
/// Swaps two names in one step, where the system can.
bool exchange(const std::filesystem::path& a, const std::filesystem::path& b);

/// A descriptor that keeps other callers from locking `folder` until it is closed. If another has
/// the lock, errno is EWOULDBLOCK.
int lock_folder(const std::filesystem::path& folder);

/// Whether the errno of a write blames the disk, and not the name.
bool is_disk_error(int error);

}  // namespace edgewise::platform
