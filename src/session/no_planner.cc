// The end of the execute-only library.
#include "session/map_model.h"
#include "session/planner.h"

namespace edgewise {

Bytes map_model(const std::filesystem::path& path) {
  Bytes file = map_file(path);
  require(!file.text().starts_with("version https://git-lfs"),
          "it is a Git LFS pointer; run `git lfs pull`");
  return file;
}

std::unique_ptr<Planner> open_planner(const std::filesystem::path& /*path*/, const Bytes& /*file*/,
                                      const SessionOptions& /*options*/, bool /*plans_later*/) {
  return nullptr;
}

}  // namespace edgewise
