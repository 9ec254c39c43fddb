#include "base/file.h"

#include <chrono>
#include <utility>

#include "base/checksum.h"
#include "base/error.h"
#include "base/pages.h"
#include "base/platform/bus_guard.h"
#include "base/platform/files.h"
#include "base/platform/memory.h"
#include "base/platform/system.h"
#include "edgewise/system.h"

namespace edgewise {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

using std::chrono::nanoseconds;

}  // namespace

class InputFile {
 public:
  /// Takes over a descriptor, or the -1 of a call that has just failed.
  explicit InputFile(int descriptor) : descriptor_(descriptor) {
    if (descriptor_ < 0) fail<InputError>("cannot open the file: {}", errno_text());
  }
  InputFile(InputFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~InputFile() { platform::close_file(descriptor_); }

  int descriptor() const { return descriptor_; }

  platform::FileStatus status() const {
    using enum platform::FileStatus::Kind;
    const platform::FileStatus status =
        platform::status_of(descriptor_).value_or(platform::FileStatus());
    require<InputError>(status.kind == kFile, "it is {}, not a file",
                        status.kind == kFolder ? "a folder" : "a special file");
    return status;
  }

  Bytes copy(int64_t offset, int64_t size) const {
    if (size == 0) return {};
    const std::shared_ptr<std::byte> memory = allocate_pages(size);
    const std::span<std::byte> all(memory.get(), size);
    for (int64_t done = 0; done < size;) {
      const int64_t count = platform::read_at(descriptor_, offset + done, all.subspan(done));
      if (count < 0) fail<SystemError>("cannot read the file: {}", errno_text());
      require<InputError>(count > 0, "it was cut short while it was being read; try again");
      done += count;
    }
    return {memory, all.size()};
  }

 private:
  int descriptor_;
};

struct FileState {
  int64_t size = 0;
  nanoseconds written{};
  nanoseconds touched{};
  bool has_faulted = false;

  uint64_t version() const {
    const std::array<int64_t, 4> fields = {size, written.count(), touched.count(),
                                           static_cast<int64_t>(has_faulted)};
    return checksum(std::as_bytes(std::span(fields)));
  }

  /// Whether any later write would show. File times move in ticks, which on FAT are two seconds.
  bool is_settled() const {
    using namespace std::chrono_literals;
    const nanoseconds tick = written % 1s == 0s ? 2s + 10ms : 10ms;
    return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - written) > tick;
  }
};

class Mapping {
 public:
  Mapping(InputFile file, std::string name, int64_t offset, int64_t size)
      : name_(std::move(name)), file_(std::move(file)), end_(offset + size) {
    const int64_t before = offset % platform::mapping_alignment();
    pages_ = platform::map_view(file_.descriptor(), offset - before, before + size);
    if (pages_.empty()) fail<SystemError>("cannot map the file: {}", errno_text());
    platform::prefer_huge_pages(pages_);
    bytes_ = pages_.subspan(before);
    guard_ = &BusGuard::take(pages_);
    first_ = state();
    was_settled_ = first_.is_settled();
  }
  ~Mapping() {
    guard_->release();
    platform::unmap_view(pages_);
  }

  std::span<const std::byte> bytes() const { return bytes_; }

  FileState state() const {
    const platform::FileStatus status = file_.status();
    return {status.size, status.written, status.touched, guard_->has_faulted};
  }

  bool is_whole(const FileState& now) const { return !now.has_faulted && now.size >= end_; }

  void require_unchanged() const {
    if (is_watched_) return;
    const FileState now = state();
    require<InputError>(is_whole(now) && now.written == first_.written,
                        "{} was overwritten while it was being read; try again", name_);
  }

  /// Returns the version that needs no verifying, or 0.
  uint64_t start_watching() {
    is_watched_ = true;
    return was_settled_ ? first_.version() : 0;
  }

  [[noreturn]] void refuse_new_contents() const {
    fail<InputError>(
        "{}: the file was overwritten while the model was open; open it again. To replace a model "
        "that is in use, copy it under another name and then rename it",
        name_);
  }

 private:
  std::string name_;
  InputFile file_;
  int64_t end_;
  std::span<std::byte> pages_, bytes_;
  BusGuard* guard_ = nullptr;
  FileState first_;
  bool was_settled_ = false;
  std::atomic<bool> is_watched_ = false;
};

namespace {

/// As the deleter of Bytes, it lets any slice of them lead back to the mapping.
struct MappingOwner {
  std::shared_ptr<Mapping> mapping;
  void operator()(const std::byte* /*data*/) { mapping.reset(); }
};

std::vector<std::weak_ptr<Mapping>>& mapped_by_this_thread() {
  thread_local std::vector<std::weak_ptr<Mapping>> mappings;
  std::erase_if(mappings, [](const std::weak_ptr<Mapping>& each) { return each.expired(); });
  return mappings;
}

Bytes map_or_copy(InputFile file, std::string name, int64_t offset, int64_t size) {
  // A small file is copied about as soon as it is mapped, and then needs no watching.
  constexpr int64_t kLargestCopy = 1 << 20;
  if (size <= kLargestCopy || offset % kAlignment != 0) return file.copy(offset, size);
  const auto mapping = std::make_shared<Mapping>(std::move(file), std::move(name), offset, size);
  mapped_by_this_thread().push_back(mapping);
  return {{mapping->bytes().data(), MappingOwner{mapping}}, mapping->bytes().size()};
}

}  // namespace

std::filesystem::path cache_folder() {
  const std::filesystem::path folder = platform::user_cache_folder();
  return folder.empty() ? folder : folder / "edgewise";
}

Bytes read_file(const std::filesystem::path& path) {
  const InputFile file(platform::open_to_read(path));
  return file.copy(0, file.status().size);
}

Bytes map_file(const std::filesystem::path& path) {
  InputFile file(platform::open_to_read(path));
  const int64_t size = file.status().size;
  return map_or_copy(std::move(file), path.string(), 0, size);
}

Bytes map_file_part(int descriptor, int64_t offset, int64_t size) {
  const std::string name = fmt::format("descriptor {}", descriptor);
  return in_context(name, [&] {
    InputFile file(platform::duplicate(descriptor));
    const int64_t all = file.status().size;
    require<InputError>(offset >= 0 && size >= 0 && size <= all - offset,
                        "its file has {} bytes, so there are not {} from offset {}", all, size,
                        offset);
    return map_or_copy(std::move(file), name, offset, size);
  });
}

void require_mapped_files_unchanged() {
  for (const std::weak_ptr<Mapping>& each : mapped_by_this_thread()) {
    if (const std::shared_ptr<Mapping> mapping = each.lock()) mapping->require_unchanged();
  }
}

void FileWatch::start(const Bytes& file, std::function<void()> verify) {
  file_ = file;
  verify_ = std::move(verify);
  const auto* owner = std::get_deleter<MappingOwner>(file.data);
  if (owner == nullptr) return;
  mapping_ = owner->mapping.get();
  intact_ = mapping_->start_watching();
}

uint64_t FileWatch::version() const {
  return mapping_ == nullptr ? 0 : mapping_->state().version();
}

uint64_t FileWatch::check() {
  if (mapping_ == nullptr) return 0;
  const FileState now = mapping_->state();
  if (now.version() == intact_) return now.version();
  const bool is_settled = now.is_settled();
  if (!mapping_->is_whole(now)) mapping_->refuse_new_contents();
  try {
    verify_();
  } catch (const Error&) {
    mapping_->refuse_new_contents();
  }
  if (is_settled) intact_ = now.version();
  return now.version();
}

}  // namespace edgewise
