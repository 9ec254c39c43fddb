// A file is three lines of text and the value:
//
//     edgewise-cuda 1
//     <key>
//     <checksum of the value>
#include "backends/cuda/cache.h"

#include "base/checksum.h"

namespace edgewise::cuda {
namespace {

std::string header_of(const std::string& key, std::string_view value) {
  return fmt::format("edgewise-cuda 1\n{}\n{}\n", key, to_hex(checksum(value)));
}

}  // namespace

std::filesystem::path Cache::path_of(const std::string& key, std::string_view extension) const {
  if (options_.cache_folder.empty()) return {};
  return options_.cache_folder / fmt::format("{}.{}", to_hex(checksum(key)), extension);
}

std::optional<std::string> Cache::read(const std::string& key, std::string_view extension) const {
  try {
    const Bytes file = read_file(path_of(key, extension));
    const std::string_view value =
        file.text().substr(std::min(file.size, header_of(key, "").size()));
    if (file.text().starts_with(header_of(key, value))) return std::string(value);
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::write(const std::string& key, std::string_view extension,
                  std::string_view value) const {
  if (options_.cache_folder.empty()) return;
  try {
    std::error_code ignored;
    std::filesystem::create_directories(options_.cache_folder, ignored);
    write_file(path_of(key, extension), header_of(key, value).append(value));
  } catch (const Error& error) {
    if (has_failed_.exchange(true)) return;
    options_.notify(fmt::format("CUDA's kernels and checks are not cached: {}", error.what()));
  }
}

}  // namespace edgewise::cuda
