#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <array>

#include "base/error.h"
#include "base/file.h"

namespace edgewise {
namespace {

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<int> counter = 0;
  return folder_of(path) / fmt::format(".edgewise-{}-{}.tmp", getpid(), counter++);
}

bool give_name(int descriptor, const std::filesystem::path& name) {
  return linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", descriptor).c_str(), AT_FDCWD,
                name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// A file without a name vanishes even if the process is killed. -1 where there is no such thing,
/// or where it could not be given the name `temporary` later: Android denies that.
int open_unnamed([[maybe_unused]] const std::filesystem::path& temporary) {
#ifdef O_TMPFILE
  const auto create = [&] {
    return open(folder_of(temporary).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  };
  const int trial = create();
  if (trial < 0) return -1;
  const bool can_be_named = give_name(trial, temporary) && unlink(temporary.c_str()) == 0;
  close(trial);
  if (can_be_named) return create();
#endif
  return -1;
}

void copy_permissions(int descriptor, const std::filesystem::path& replaced) {
  struct stat old {};
  if (stat(replaced.c_str(), &old) != 0) return;
  const bool keeps_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                           fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group must not gain what the old one had.
  const mode_t others = old.st_mode & S_IRWXO, group = keeps_group ? S_IRWXG : others << 3;
  const mode_t special = S_ISDIR(old.st_mode) ? S_ISGID | S_ISVTX : 0;
  fchmod(descriptor, old.st_mode & (special | S_IRWXU | group | S_IRWXO));
#ifdef __linux__
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::array<char, 4096> list;
  const ssize_t size = getxattr(replaced.c_str(), kAccessList, list.data(), list.size());
  if (size > 0 && keeps_group) fsetxattr(descriptor, kAccessList, list.data(), size, 0);
#endif
}

}  // namespace

void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& replaced) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  copy_permissions(descriptor, replaced);
  close(descriptor);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path_, ignored)) {
    // Write through a link, instead of replacing it.
    if (std::filesystem::is_symlink(path_, ignored)) path_ = std::filesystem::canonical(path_);
  } else if (std::filesystem::exists(path_, ignored) || !path_.has_filename()) {
    fail<InputError>("{}: cannot write the file: it is a folder or a special file; name a file",
                     path_.string());
  }
  temporary_ = temporary_beside(path_);
  descriptor_ = open_unnamed(temporary_);
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_with_errno();
    temporary_exists_ = true;
  }
  copy_permissions(descriptor_, path_);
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
  require_mapped_files_unchanged();
  if (fsync(descriptor_) != 0) fail_with_errno();
  if (!temporary_exists_ && !give_name(descriptor_, temporary_)) fail_with_errno();
  temporary_exists_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno();
  temporary_exists_ = false;
}

void AtomicFile::fail_with_errno() const { fail_to_write(path_, "file", errno); }

void fail_to_write(const std::filesystem::path& path, std::string_view what, int error) {
  const std::string text = fmt::format("{}: cannot write the {}: {}", path.string(), what,
                                       std::generic_category().message(error));
  const bool is_the_disk = error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO;
  if (is_the_disk) throw SystemError(text);
  throw InputError(text);
}

void write_file(std::filesystem::path path, std::string_view bytes) {
  AtomicFile file(std::move(path));
  file.write(bytes);
  file.commit();
}

}  // namespace edgewise
