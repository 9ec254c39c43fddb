#include "edgewise/file_guard.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/model_file.h"
#include "compiler/output_name.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// Absolute, with all links followed as far as it exists, and without a slash at its end.
fs::path fully_resolved(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  fs::path result = fs::weakly_canonical(absolute, error);
  if (error) result = absolute;  // Opening it will fail too, and say why.
  return result.has_filename() ? result : result.parent_path();
}

[[noreturn]] void refuse_output(const fs::path& output, std::string_view reason) {
  fail<InputError>("{}: {}; name another output", output.string(), reason);
}

}  // namespace

FileGuard::Identity FileGuard::identity_of(const fs::path& resolved) {
  struct stat status {};
  fs::path existing = resolved;
  while (stat(existing.c_str(), &status) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  return {status.st_dev, status.st_ino, resolved.lexically_relative(existing).string()};
}

bool FileGuard::is_loaded_library(const Identity& identity) {
  std::vector<fs::path> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<std::vector<fs::path>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &libraries);
  return std::ranges::any_of(libraries, [&](const fs::path& library) {
    return library.is_absolute() && identity_of(library) == identity;
  });
}

void FileGuard::reads(const fs::path& path, std::string_view role) {
  if (path.empty()) return;
  std::string reason = fmt::format("it is {}", role);
  for (fs::path part = fully_resolved(path); part.has_relative_path(); part = part.parent_path()) {
    const Identity identity = identity_of(part);
    if (const auto output = outputs_.find(identity); output != outputs_.end()) {
      refuse_output(output->second, reason);
    }
    inputs_.emplace(identity, reason);
    reason = fmt::format("it holds {}, which is {}", path.string(), role);
  }
}

void FileGuard::reads_model(const fs::path& path, std::span<const fs::path> weights) {
  reads(path, "the model itself");
  for (const fs::path& file : weights) reads(file, "a file that holds the model's weights");
}

void FileGuard::check_replaceable(const fs::path& path) const {
  const Identity identity = identity_of(fully_resolved(path));
  if (const auto input = inputs_.find(identity); input != inputs_.end()) {
    refuse_output(path, input->second);
  }
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored) && is_loaded_library(identity)) {
    refuse_output(path, "it is a plug-in or another library that is in use");
  }
}

void FileGuard::writes(const fs::path& path) {
  if (path.empty()) return;
  check_replaceable(path);
  if (!outputs_.emplace(identity_of(fully_resolved(path)), path).second) {
    refuse_output(path, "it is named for two outputs");
  }
}

void FileGuard::writes(const fs::path& path, FileFormat format) {
  writes(path);
  check_output_name(path, format);
}

std::vector<fs::path> weight_files(const fs::path& path) {
  return in_context<InvalidModelError>(path.string(), [&] {
    const Bytes file = map_model(path);
    if (container::has_magic(file)) return std::vector<fs::path>();
    return onnx::read_model(file, fs::absolute(path).parent_path()).external_files;
  });
}

}  // namespace edgewise
