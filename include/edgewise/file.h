// Reading files, and replacing them safely.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace edgewise {

/// Read-only bytes that keep their file mapping or allocation alive.
struct Bytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::span<const std::byte> span() const { return {data.get(), size}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  bool contains(uint64_t offset, uint64_t length) const {
    return offset <= size && length <= size - offset;
  }
  /// Requires contains(offset, length).
  Bytes slice(size_t offset, size_t length) const { return {{data, data.get() + offset}, length}; }
};

/// Copies a file into memory. An error says why it cannot be read, and leaves the caller to name
/// it.
Bytes read_file(const std::filesystem::path& path);

/// A text file as UTF-8, with "\n" for each line break. It must be UTF-8, or UTF-16 with a
/// byte-order mark, or else this throws InputError.
std::string decode_text(std::string_view file);
/// Its lines, without the space around them. Blank lines stay, so that line numbers hold.
std::vector<std::string> decode_lines(std::string_view file);

/// Writes a file that appears whole or not at all. Until commit(), `path` is untouched, and
/// nothing is left behind if the writer is destroyed. A file that is replaced keeps its
/// permissions. Errors name the file.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces bytes that were written earlier.
  void overwrite(int64_t offset, std::span<const std::byte> bytes);
  int64_t size() const { return size_; }

  /// Flushes to the disk, then puts the file in place.
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool temporary_exists_ = false;
  int descriptor_ = -1;
  int64_t size_ = 0;
  int64_t flushed_ = 0;
};

/// Writes all of an AtomicFile.
void write_file(std::filesystem::path path, std::string_view bytes);

/// Gives a new file or folder the owner, the group, the mode and the access list of the one that it
/// is to replace, as far as the user and the file system may set them. Without such a one, it does
/// nothing.
void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& replaced);

}  // namespace edgewise
#pragma GCC visibility pop
