#include "base/error.h"
#include "base/file.h"
#include "base/platform/files.h"
#include "base/platform/system.h"

namespace edgewise {
namespace {

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  static std::atomic<int> counter = 0;
  return folder_of(path) / fmt::format(".edgewise-{}-{}.tmp", platform::process_id(), counter++);
}

}  // namespace

void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& replaced) {
  const int descriptor = platform::open_to_read(path);
  if (descriptor < 0) return;
  platform::copy_permissions(descriptor, replaced);
  platform::close_file(descriptor);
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
  descriptor_ = platform::create_unnamed(temporary_);
  if (descriptor_ < 0) {
    descriptor_ = platform::create_file(temporary_);
    if (descriptor_ < 0) fail_with_errno();
    temporary_exists_ = true;
  }
  platform::copy_permissions(descriptor_, path_);
}

AtomicFile::~AtomicFile() {
  platform::close_file(descriptor_);
  std::error_code ignored;
  if (temporary_exists_) std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  overwrite(size_, bytes);
  size_ += static_cast<int64_t>(bytes.size());
  // The disk works while the caller prepares the next bytes, which leaves commit() little to do.
  constexpr int64_t kFlushBytes = 4 << 20;
  const int64_t ready = size_ / kFlushBytes * kFlushBytes;
  if (ready > flushed_) {
    platform::start_flush(descriptor_, flushed_, ready - flushed_);
    flushed_ = ready;
  }
}

void AtomicFile::overwrite(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const int64_t written = platform::write_at(descriptor_, offset, bytes);
    if (written < 0) fail_with_errno();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void AtomicFile::commit() {
  require_mapped_files_unchanged();
  if (!platform::flush(descriptor_)) fail_with_errno();
  if (!temporary_exists_ && !platform::give_name(descriptor_, temporary_)) fail_with_errno();
  temporary_exists_ = true;
  if (!platform::replace_file(temporary_, path_)) fail_with_errno();
  temporary_exists_ = false;
}

void AtomicFile::fail_with_errno() const { fail_to_write(path_, "file", errno); }

void fail_to_write(const std::filesystem::path& path, std::string_view what, int error) {
  const std::string text = fmt::format("{}: cannot write the {}: {}", path.string(), what,
                                       std::generic_category().message(error));
  if (platform::is_disk_error(error)) throw SystemError(text);
  throw InputError(text);
}

void write_file(std::filesystem::path path, std::string_view bytes) {
  AtomicFile file(std::move(path));
  file.write(bytes);
  file.commit();
}

}  // namespace edgewise
