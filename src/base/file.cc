#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/error.h"
#include "base/pages.h"

namespace edgewise {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<int> counter = 0;
  return folder_of(path) / fmt::format(".edgewise-{}-{}.tmp", getpid(), counter++);
}

/// The name under which a file without a name can be linked into a folder.
std::string descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file without a name vanishes even if the process is killed. -1 where there is no such thing.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0 || access(descriptor_path(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  return -1;
}

}  // namespace

Bytes map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", errno_text());
  struct stat status {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? status.st_size : 0;
  void* mapping = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const std::string failure = mapping == MAP_FAILED ? errno_text() : "";
  close(descriptor);
  require(regular, "it is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a special file");
  require(failure.empty(), "cannot map the file: {}", failure);
  if (size == 0) return {};
#ifdef MADV_HUGEPAGE
  madvise(mapping, size, MADV_HUGEPAGE);
#endif
  return {{static_cast<std::byte*>(mapping), [size](std::byte* p) { munmap(p, size); }}, size};
}

Bytes read_file(const std::filesystem::path& path) {
  const Bytes mapped = map_file(path);
  const std::shared_ptr<std::byte> copy = allocate_pages(static_cast<int64_t>(mapped.size));
  std::copy_n(mapped.data.get(), mapped.size, copy.get());
  return {copy, mapped.size};
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path_, ignored)) {
    // Write through a link, instead of replacing it.
    if (std::filesystem::is_symlink(path_, ignored)) path_ = std::filesystem::canonical(path_);
  } else if (std::filesystem::exists(path_, ignored) || !path_.has_filename()) {
    fail("{}: cannot write the file: it is a folder or a special file; name a file",
         path_.string());
  }
  temporary_ = temporary_beside(path_);
  descriptor_ = open_unnamed(folder_of(path_));
  if (descriptor_ >= 0) return;
  descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_with_errno();
  temporary_exists_ = true;
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (temporary_exists_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  overwrite(size_, bytes);
  size_ += static_cast<int64_t>(bytes.size());
#ifdef SYNC_FILE_RANGE_WRITE
  // The disk works while the caller prepares the next bytes, which leaves commit() little to do.
  constexpr int64_t kFlushBytes = 4 << 20;
  const int64_t ready = size_ / kFlushBytes * kFlushBytes;
  if (ready > flushed_) {
    sync_file_range(descriptor_, flushed_, ready - flushed_, SYNC_FILE_RANGE_WRITE);
    flushed_ = ready;
  }
#endif
}

void AtomicFile::overwrite(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_with_errno();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) fail_with_errno();
  if (!temporary_exists_ && linkat(AT_FDCWD, descriptor_path(descriptor_).c_str(), AT_FDCWD,
                                   temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno();
  }
  temporary_exists_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno();
  temporary_exists_ = false;
}

void AtomicFile::fail_with_errno() const {
  fail("{}: cannot write the file: {}", path_.string(), errno_text());
}

void write_file(std::filesystem::path path, std::string_view bytes) {
  AtomicFile file(std::move(path));
  file.write(bytes);
  file.commit();
}

}  // namespace edgewise
