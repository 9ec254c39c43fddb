// What the files for Windows share.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <io.h>
#include <windows.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace edgewise::platform {

inline HANDLE handle_of(int descriptor) {
  return descriptor < 0 ? INVALID_HANDLE_VALUE
                        : reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
}

inline std::error_code last_error() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

/// Passes on the result of a call, and sets errno if it is a failure.
inline bool succeeded(bool result) {
  if (result) return true;
  const std::error_condition error = last_error().default_error_condition();
  errno = error.category() == std::generic_category() ? error.value() : EIO;
  return false;
}

/// Null stands for the program.
inline std::filesystem::path file_of(HMODULE module) {
  std::wstring name(UNICODE_STRING_MAX_CHARS, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), static_cast<DWORD>(name.size())));
  return name;
}

}  // namespace edgewise::platform
