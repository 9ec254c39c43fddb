#include <dlfcn.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#else
#include <link.h>
#endif

#include <utility>

#include "base/platform/shared_library.h"

namespace edgewise::platform {

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = dlerror();
  error_ = reason != nullptr ? reason : path.string();
}

void* SharedLibrary::address_of(const char* name) const { return dlsym(handle_, name); }

void SharedLibrary::close() {
  if (handle_ != nullptr) dlclose(std::exchange(handle_, nullptr));
}

std::vector<std::filesystem::path> loaded_libraries() {
  std::vector<std::filesystem::path> libraries;
#ifdef __APPLE__
  for (uint32_t i = 0; const char* name = _dyld_get_image_name(i); ++i) {
    libraries.emplace_back(name);
  }
#else
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        if (library->dlpi_name == nullptr) return 0;
        static_cast<std::vector<std::filesystem::path>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &libraries);
#endif
  return libraries;
}

std::filesystem::path own_module() {
  Dl_info module{};
  // For the main program this is argv[0], which may be a bare name.
  const bool is_known =
      dladdr(reinterpret_cast<void*>(&own_module), &module) != 0 && module.dli_fname[0] == '/';
  return is_known ? module.dli_fname : "";
}

}  // namespace edgewise::platform
