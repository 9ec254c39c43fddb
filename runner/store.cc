#include "store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

namespace edgewise::remote {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMakeRoom = "free some, or name another folder in EDGEWISE_DEVICE_DIR";

struct StoredFile {
  fs::file_time_type used;
  int64_t size;
  fs::path path;
};

/// The least recently used first. It deletes what a killed runner has left unfinished.
std::vector<StoredFile> stored_files() {
  constexpr std::chrono::minutes kAbandoned(10);
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::recursive_directory_iterator each(".", error), end; each != end; each.increment(error)) {
    StoredFile file{each->last_write_time(error), static_cast<int64_t>(each->file_size(error)),
                    each->path()};
    if (error) continue;  // It is a folder, or another runner has just deleted it.
    if (file.path.extension() != ".tmp") {
      files.push_back(std::move(file));
    } else if (fs::file_time_type::clock::now() - file.used > kAbandoned) {
      fs::remove(file.path, error);
    }
  }
  std::ranges::sort(files, {}, &StoredFile::used);
  return files;
}

void mark_as_used(const std::string& file) { utimensat(AT_FDCWD, file.c_str(), nullptr, 0); }

}  // namespace

Name content_name_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  ContentName name;
  std::string piece(kPieceBytes, '\0');
  while (file.read(piece.data(), kPieceBytes).gcount() > 0)
    name.add(std::string_view(piece).substr(0, file.gcount()));
  return name.text();
}

Store::Lock::Lock(const fs::path& path, int operation)
    : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      is_contended(flock(descriptor, operation) != 0 && errno == EWOULDBLOCK) {}

Store::Lock::~Lock() { close(descriptor); }

Store::Store(const std::string& runner) {
  require(fs::current_path().filename().string().starts_with(kFolderPrefix),
          "it serves only in the folder that `edgewise --device` makes for it");
  runner_.emplace(runner, LOCK_SH);
  mark_as_used(runner);
}

void Store::set_limit(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
}

bool Store::offer(const Name& name, int64_t size) {
  require(name.find_first_not_of("0123456789abcdef-") == name.npos, "'{}' is no file's name", name);
  if (hold_if_whole(name)) return true;
  const std::scoped_lock lock(mutex_);
  make_room(size);
  in_context<DeviceError>(fs::current_path().string(), [&] { incoming_.emplace(name); });
  incoming_name_ = name;
  received_ = {};
  failure_.clear();
  return false;
}

void Store::add(std::string_view piece) {
  const std::scoped_lock lock(mutex_);
  try {
    if (incoming_) incoming_->write(piece);
    received_.add(piece);
  } catch (const Error& error) {
    failure_ = error.what();
    incoming_.reset();
  }
}

void Store::finish() {
  const std::scoped_lock lock(mutex_);
  const bool is_whole = received_.text() == incoming_name_;
  try {
    if (incoming_ && is_whole) incoming_->commit();
  } catch (const Error& error) {
    failure_ = error.what();
  }
  incoming_.reset();
  require<DeviceError>(failure_.empty(), "{}/{}; if the disk is full, {}",
                       fs::current_path().string(), failure_, kMakeRoom);
  require<InputError>(is_whole, "a file changed while it was being sent; try again");
  hold(incoming_name_);
}

Bytes Store::take(const Name& name) {
  // Inputs are many and quick to send, so they must not push the models out.
  constexpr std::chrono::days kHandicap(365);
  std::error_code ignored;
  fs::last_write_time(name, fs::file_time_type::clock::now() - kHandicap, ignored);
  Bytes contents = read_file(name);
  const std::scoped_lock lock(mutex_);
  held_.erase(name);
  return contents;
}

void Store::close_and_exit(int status) {
  mutex_.lock();
  incoming_.reset();
  held_.clear();
  make_room(0);
  _exit(status);
}

bool Store::hold_if_whole(const Name& name) {
  const Lock while_reading(name, LOCK_SH);
  if (while_reading.descriptor < 0) return false;
  const bool is_whole = content_name_of(name) == name;
  const std::scoped_lock lock(mutex_);
  if (is_whole) {
    hold(name);
  } else {
    held_.erase(name);
    unlink(name.c_str());
  }
  return is_whole;
}

void Store::hold(const Name& name) {
  // A session reads all of its file again if that is touched, so it is done only once.
  if (held_.try_emplace(name, name, LOCK_SH).second) mark_as_used(name);
}

void Store::make_room(int64_t size) {
  constexpr int64_t kMostFiles = 1000;
  std::vector<StoredFile> files = stored_files();
  int64_t total = size, spare = 0, count = std::ssize(files);
  for (const StoredFile& file : files) total += file.size;
  std::erase_if(files, [](const StoredFile& file) {
    return Lock(file.path, LOCK_EX | LOCK_NB).is_contended;
  });
  for (const StoredFile& file : files) spare += file.size;

  std::error_code error;
  auto available =
      static_cast<int64_t>(std::min<uintmax_t>(fs::space(".", error).available, 1ULL << 60));
  if (size > available + spare) {
    fail<DeviceError>(
        "the device's disk is full: {:.1f} MB are needed in {}, and {:.1f} MB are free; {}",
        size / 1e6, fs::current_path().string(), (available + spare) / 1e6, kMakeRoom);
  }
  for (const StoredFile& file : files) {
    if (total <= limit_ && count < kMostFiles && size <= available) return;
    fs::remove(file.path, error);
    total -= file.size;
    available += file.size;
    --count;
  }
}

}  // namespace edgewise::remote
