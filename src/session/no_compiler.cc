// What the execute-only library has in place of src/compiler.
#include "compiler/jit.h"

namespace edgewise {

Bytes map_model(const std::filesystem::path& path) {
  Bytes file = map_file(path);
  require<InvalidModelError>(!file.text().starts_with("version https://git-lfs"),
                             "it is a Git LFS pointer; run `git lfs pull`");
  return file;
}

std::unique_ptr<Jit> open_jit(const std::filesystem::path& /*path*/, const Bytes& /*file*/,
                              const SessionOptions& /*options*/,
                              std::span<const std::string> /*extra_inputs*/) {
  return nullptr;
}

std::unique_ptr<Jit> open_decoder_jit(const std::filesystem::path& /*path*/,
                                      const Bytes& /*file*/) {
  return nullptr;
}

}  // namespace edgewise
