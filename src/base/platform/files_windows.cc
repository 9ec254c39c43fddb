#include <fcntl.h>
#include <fmt/core.h>

#include <random>

#include "base/platform/files.h"
#include "base/platform/system.h"
#include "base/platform/win32.h"

namespace edgewise::platform {
namespace {

namespace fs = std::filesystem;

/// As elsewhere, others may write, rename and delete a file that is open.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

int descriptor_of(HANDLE handle) {
  if (!succeeded(handle != INVALID_HANDLE_VALUE)) return -1;
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT);
  if (descriptor < 0) CloseHandle(handle);
  return descriptor;
}

int open_with(const fs::path& path, DWORD access, DWORD disposition, DWORD flags,
              DWORD sharing = kShareAll) {
  return descriptor_of(
      CreateFileW(path.c_str(), access, sharing, nullptr, disposition, flags, nullptr));
}

/// Windows counts tenths of a microsecond since 1601.
std::chrono::nanoseconds since_epoch(LARGE_INTEGER time) {
  constexpr int64_t kEpoch = 116'444'736'000'000'000;
  return std::chrono::nanoseconds(std::max<int64_t>(time.QuadPart - kEpoch, 0) * 100);
}

template <typename Call, typename Byte>
int64_t transfer(Call call, int descriptor, int64_t offset, std::span<Byte> bytes) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  const auto most = static_cast<DWORD>(std::min<size_t>(bytes.size(), 1 << 30));
  DWORD count = 0;
  const bool is_done = call(handle_of(descriptor), bytes.data(), most, &count, &position);
  return succeeded(is_done || GetLastError() == ERROR_HANDLE_EOF) ? int64_t{count} : -1;
}

fs::path with_random_ending(const fs::path& prefix) {
  return fs::path(prefix) += fmt::format("{:06x}", std::random_device()() & 0xffffff);
}

}  // namespace

std::optional<FileStatus> status_of(int descriptor) {
  using enum FileStatus::Kind;
  const HANDLE handle = handle_of(descriptor);
  if (GetFileType(handle) != FILE_TYPE_DISK) return FileStatus{kSpecial};
  BY_HANDLE_FILE_INFORMATION file;
  FILE_BASIC_INFO times;
  if (!succeeded(GetFileInformationByHandle(handle, &file) &&
                 GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times))) {
    return std::nullopt;
  }
  return FileStatus{(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? kFolder : kFile,
                    int64_t{file.nFileSizeHigh} << 32 | file.nFileSizeLow,
                    since_epoch(times.LastWriteTime),
                    since_epoch(times.ChangeTime),
                    file.dwVolumeSerialNumber,
                    uint64_t{file.nFileIndexHigh} << 32 | file.nFileIndexLow};
}

std::optional<FileStatus> status_of(const fs::path& path) {
  const int descriptor =
      open_with(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (descriptor < 0) return std::nullopt;
  const std::optional<FileStatus> status = status_of(descriptor);
  close_file(descriptor);
  return status;
}

int open_to_read(const fs::path& path) {
  return open_with(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

int create_file(const fs::path& path) {
  return open_with(path, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
}

int create_unnamed(const fs::path& /*name*/) { return -1; }
bool give_name(int /*descriptor*/, const fs::path& /*name*/) { return false; }

int create_scratch_file() {
  return open_with(with_random_ending(temporary_folder() / "edgewise-"),
                   GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                   FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
}

// It has the access list of its parent, as is the custom here.
std::optional<fs::path> create_private_folder(const fs::path& prefix) {
  for (;;) {
    const fs::path folder = with_random_ending(prefix);
    if (succeeded(CreateDirectoryW(folder.c_str(), nullptr))) return folder;
    if (errno != EEXIST) return std::nullopt;
  }
}

int duplicate(int descriptor) {
  const HANDLE self = GetCurrentProcess(), handle = handle_of(descriptor);
  HANDLE copy = INVALID_HANDLE_VALUE;
  errno = EBADF;
  if (handle == INVALID_HANDLE_VALUE) return -1;  // It would be taken for the process.
  if (!succeeded(DuplicateHandle(self, handle, self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))) {
    return -1;
  }
  return descriptor_of(copy);
}

void close_file(int descriptor) {
  if (descriptor >= 0) _close(descriptor);
}

int64_t read_at(int descriptor, int64_t offset, std::span<std::byte> bytes) {
  return transfer(ReadFile, descriptor, offset, bytes);
}

int64_t write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes) {
  return transfer(WriteFile, descriptor, offset, bytes);
}

void start_flush(int /*descriptor*/, int64_t /*offset*/, int64_t /*size*/) {}

bool flush(int descriptor) { return succeeded(FlushFileBuffers(handle_of(descriptor))); }

// A new file takes the access list of its folder.
void copy_permissions(int /*descriptor*/, const fs::path& /*replaced*/) {}

bool replace_file(const fs::path& from, const fs::path& to) {
  return succeeded(MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING));
}

bool exchange(const fs::path& /*a*/, const fs::path& /*b*/) { return false; }

// Folders cannot be locked here, so the lock is a file that nobody else may open.
int lock_folder(const fs::path& folder) {
  const int descriptor = open_with(folder / ".edgewise-lock.tmp", GENERIC_WRITE, OPEN_ALWAYS,
                                   FILE_FLAG_DELETE_ON_CLOSE, /*sharing=*/0);
  if (descriptor < 0 && GetLastError() == ERROR_SHARING_VIOLATION) errno = EWOULDBLOCK;
  return descriptor;
}

bool is_disk_error(int error) { return error == ENOSPC || error == EFBIG || error == EIO; }

}  // namespace edgewise::platform
