#include <utility>

#include "base/platform/shared_library.h"
#include "base/platform/win32.h"
// It needs windows.h first.
#include <psapi.h>

namespace edgewise::platform {

SharedLibrary::SharedLibrary(const std::filesystem::path& path) {
  // These flags leave out the current folder, which may be anyone's.
  const DWORD folders = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS |
                        (path.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  handle_ = LoadLibraryExW(std::filesystem::path(path).make_preferred().c_str(), nullptr, folders);
  if (handle_ == nullptr) error_ = last_error().message();
}

void* SharedLibrary::address_of(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

void SharedLibrary::close() {
  if (handle_ != nullptr) FreeLibrary(static_cast<HMODULE>(std::exchange(handle_, nullptr)));
}

std::vector<std::filesystem::path> loaded_libraries() {
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), nullptr, 0, &bytes);
  std::vector<HMODULE> modules(bytes / sizeof(HMODULE));
  EnumProcessModules(GetCurrentProcess(), modules.data(), bytes, &bytes);
  std::vector<std::filesystem::path> libraries;
  for (const HMODULE module : modules) libraries.push_back(file_of(module));
  return libraries;
}

std::filesystem::path own_module() {
  HMODULE module = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<const wchar_t*>(&own_module), &module);
  return file_of(module);
}

}  // namespace edgewise::platform
