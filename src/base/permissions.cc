#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <array>

namespace edgewise {

void inherit_permissions(int descriptor, const std::filesystem::path& replaced) {
  struct stat old {};
  if (stat(replaced.c_str(), &old) != 0) return;
  const bool keeps_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                           fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group must not gain what the old one had.
  const mode_t others = old.st_mode & S_IRWXO, group = keeps_group ? S_IRWXG : others << 3;
  const mode_t special = S_ISDIR(old.st_mode) ? S_ISGID | S_ISVTX : 0;
  fchmod(descriptor, old.st_mode & (special | S_IRWXU | group | S_IRWXO));
#ifdef __linux__
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::array<char, 4096> list;
  const ssize_t size = getxattr(replaced.c_str(), kAccessList, list.data(), list.size());
  if (size > 0 && keeps_group) fsetxattr(descriptor, kAccessList, list.data(), size, 0);
#endif
}

void inherit_permissions(const std::filesystem::path& path, const std::filesystem::path& replaced) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  inherit_permissions(descriptor, replaced);
  close(descriptor);
}

}  // namespace edgewise
