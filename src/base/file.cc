#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "base/bus_guard.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/pages.h"

namespace edgewise {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

using std::chrono::nanoseconds;

nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

}  // namespace

class InputFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit InputFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail<InputError>("cannot open the file: {}", errno_text());
  }
  InputFile(InputFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~InputFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  struct stat status() const {
    struct stat status {};
    fstat(descriptor_, &status);
    require<InputError>(S_ISREG(status.st_mode), "it is {}, not a file",
                        S_ISDIR(status.st_mode) ? "a folder" : "a special file");
    return status;
  }

  Bytes copy() const {
    const size_t size = status().st_size;
    if (size == 0) return {};
    const std::shared_ptr<std::byte> memory = allocate_pages(static_cast<int64_t>(size));
    for (size_t done = 0; done < size;) {
      const ssize_t count = read(descriptor_, memory.get() + done, size - done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail<SystemError>("cannot read the file: {}", errno_text());
      require<InputError>(count > 0, "it was cut short while it was being read; try again");
      done += count;
    }
    return {memory, size};
  }

 private:
  int descriptor_;
};

struct FileState {
  int64_t size = 0;
  nanoseconds written{};
  /// Also moves with a new name or mode, and with a write whose time is set back, as by `cp -p`.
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
  Mapping(InputFile file, std::string name) : name_(std::move(name)), file_(std::move(file)) {
    const size_t size = file_.status().st_size;
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.descriptor(), 0);
    if (start == MAP_FAILED) fail<SystemError>("cannot map the file: {}", errno_text());
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
    bytes_ = {static_cast<std::byte*>(start), size};
    guard_ = &BusGuard::take(bytes_);
    first_ = state();
    was_settled_ = first_.is_settled();
  }
  ~Mapping() {
    guard_->release();
    munmap(bytes_.data(), bytes_.size());
  }

  std::span<const std::byte> bytes() const { return bytes_; }

  FileState state() const {
    const struct stat status = file_.status();
#ifdef __APPLE__
    const timespec written = status.st_mtimespec, touched = status.st_ctimespec;
#else
    const timespec written = status.st_mtim, touched = status.st_ctim;
#endif
    return {status.st_size, since_epoch(written), since_epoch(touched), guard_->has_faulted};
  }

  bool is_whole(const FileState& now) const {
    return !now.has_faulted && now.size >= std::ssize(bytes_);
  }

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
  std::span<std::byte> bytes_;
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

}  // namespace

std::filesystem::path cache_folder() {
  for (const auto& [variable, folder] :
       {std::pair("XDG_CACHE_HOME", "edgewise"), {"HOME", ".cache/edgewise"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::path(value) / folder;
  }
  return {};
}

Bytes read_file(const std::filesystem::path& path) { return InputFile(path).copy(); }

Bytes map_file(const std::filesystem::path& path) {
  // A small file is copied about as soon as it is mapped, and then needs no watching.
  constexpr int64_t kLargestCopy = 1 << 20;
  InputFile file(path);
  if (file.status().st_size <= kLargestCopy) return file.copy();
  const auto mapping = std::make_shared<Mapping>(std::move(file), path.string());
  mapped_by_this_thread().push_back(mapping);
  return {{mapping->bytes().data(), MappingOwner{mapping}}, mapping->bytes().size()};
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
