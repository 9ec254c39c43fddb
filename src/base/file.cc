#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/mapping.h"
#include "base/pages.h"

namespace edgewise {
namespace {

class InputFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit InputFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail("cannot open the file: {}", std::generic_category().message(errno));
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  size_t size() const {
    struct stat status {};
    fstat(descriptor_, &status);
    require(S_ISREG(status.st_mode), "it is {}, not a file",
            S_ISDIR(status.st_mode) ? "a folder" : "a special file");
    return status.st_size;
  }

  Bytes copy(size_t size) const {
    if (size == 0) return {};
    const std::shared_ptr<std::byte> memory = allocate_pages(static_cast<int64_t>(size));
    for (size_t done = 0; done < size;) {
      const ssize_t count = read(descriptor_, memory.get() + done, size - done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail("cannot read the file: {}", std::generic_category().message(errno));
      require(count > 0, "it was cut short while it was being read; try again");
      done += count;
    }
    return {memory, size};
  }

 private:
  int descriptor_;
};

}  // namespace

Bytes map_file(const std::filesystem::path& path) {
  // A small file is copied about as soon as it is mapped, and then needs no watching.
  constexpr size_t kLargestCopy = 1 << 20;
  const InputFile file(path);
  const size_t size = file.size();
  return size <= kLargestCopy ? file.copy(size) : map_descriptor(file.descriptor(), size, path);
}

Bytes read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  return file.copy(file.size());
}

}  // namespace edgewise
