#include "edgewise/generator.h"
#include "formats/container/container.h"
#include "formats/decoder/folder.h"

namespace edgewise {

bool is_language_model(const std::filesystem::path& path) {
  if (is_decoder_folder(path)) return true;
  try {
    const Bytes file = std::filesystem::is_regular_file(path) ? map_file(path) : Bytes();
    return container::has_magic(file) && container::Reader(file).settings().decoder != nullptr;
  } catch (const std::runtime_error&) {
    return false;  // Opening it tells why.
  }
}

}  // namespace edgewise
