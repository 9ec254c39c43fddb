#include <cerrno>

#include "base/platform/files.h"
#include "edgewise/system.h"

namespace edgewise {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(platform::lock_folder(folder)),
      is_held_by_another_(descriptor_ < 0 && errno == EWOULDBLOCK) {}

FolderLock::~FolderLock() { platform::close_file(descriptor_); }

}  // namespace edgewise
