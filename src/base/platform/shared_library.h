#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace edgewise::platform {

/// A library that is loaded at run time. It stays loaded until close(), since drivers and plug-ins
/// must outlive all that points into them. A statically linked program can load none.
class SharedLibrary {
 public:
  /// A name without a folder is looked for as the system does. The result is false if it fails.
  explicit SharedLibrary(const std::filesystem::path& path);

  explicit operator bool() const { return handle_ != nullptr; }
  bool operator==(const SharedLibrary& other) const { return handle_ == other.handle_; }
  /// Why it did not load.
  const std::string& error() const { return error_; }

  /// Null if the library lacks it. `Function` is a pointer to a function.
  template <typename Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(address_of(name));
  }

  void close();

 private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
  std::string error_;
};

/// The files of the libraries in this process.
std::vector<std::filesystem::path> loaded_libraries();

/// The library or the program that holds this code. Empty unless the system gives its full path.
std::filesystem::path own_module();

}  // namespace edgewise::platform
