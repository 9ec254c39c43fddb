#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/file.h"

namespace edgewise::testing {

/// An empty folder that is removed with its contents.
class Folder {
 public:
  Folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "edgewise-XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "cannot make a temporary folder");
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  std::string read(std::string_view name) const {
    return std::string(read_file(path_ / name).text());
  }
  void write(std::string_view name, std::string_view text) const {
    AtomicFile file(path_ / name);
    file.write(text);
    file.commit();
  }

 private:
  std::filesystem::path path_;
};

}  // namespace edgewise::testing
