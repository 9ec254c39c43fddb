#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/platform/files.h"
#include "base/platform/system.h"

namespace edgewise::platform {
namespace {

std::chrono::nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

FileStatus translated(const struct stat& status) {
  using enum FileStatus::Kind;
#ifdef __APPLE__
  const timespec written = status.st_mtimespec, touched = status.st_ctimespec;
#else
  const timespec written = status.st_mtim, touched = status.st_ctim;
#endif
  const FileStatus::Kind other = S_ISDIR(status.st_mode) ? kFolder : kSpecial;
  return {S_ISREG(status.st_mode) ? kFile : other,
          status.st_size,
          since_epoch(written),
          since_epoch(touched),
          static_cast<uint64_t>(status.st_dev),
          status.st_ino};
}

template <typename Call>
int64_t despite_signals(const Call& call) {
  for (;;) {
    const int64_t result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

/// macOS refuses to move more than 2 GiB at once.
size_t one_transfer(size_t bytes) { return std::min<size_t>(bytes, 1 << 30); }

}  // namespace

std::optional<FileStatus> status_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return std::nullopt;
  return translated(status);
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return translated(status);
}

int open_to_read(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int create_file(const std::filesystem::path& path) {
  return open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

int create_unnamed([[maybe_unused]] const std::filesystem::path& name) {
#ifdef O_TMPFILE
  const auto create = [&] {
    return open(name.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  };
  const int trial = create();
  if (trial < 0) return -1;
  const bool can_be_named = give_name(trial, name) && unlink(name.c_str()) == 0;
  close(trial);
  if (can_be_named) return create();
#endif
  return -1;
}

bool give_name(int descriptor, const std::filesystem::path& name) {
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

int create_scratch_file() {
  std::string path = temporary_folder() / "edgewise-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

std::optional<std::filesystem::path> create_private_folder(const std::filesystem::path& prefix) {
  std::string name = prefix.string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return std::nullopt;
  return name;
}

int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

void close_file(int descriptor) {
  if (descriptor >= 0) close(descriptor);
}

int64_t read_at(int descriptor, int64_t offset, std::span<std::byte> bytes) {
  return despite_signals(
      [&] { return pread(descriptor, bytes.data(), one_transfer(bytes.size()), offset); });
}

int64_t write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes) {
  return despite_signals(
      [&] { return pwrite(descriptor, bytes.data(), one_transfer(bytes.size()), offset); });
}

void start_flush([[maybe_unused]] int descriptor, [[maybe_unused]] int64_t offset,
                 [[maybe_unused]] int64_t size) {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor, offset, size, SYNC_FILE_RANGE_WRITE);
#endif
}

bool flush(int descriptor) { return fsync(descriptor) == 0; }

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

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool exchange([[maybe_unused]] const std::filesystem::path& a,
              [[maybe_unused]] const std::filesystem::path& b) {
#if defined(__GLIBC__) && defined(RENAME_EXCHANGE)
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#elif defined(__APPLE__)
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return false;
#endif
}

int lock_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
  const int error = errno;
  close(descriptor);
  errno = error;
  return -1;
}

bool is_disk_error(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO;
}

}  // namespace edgewise::platform
