#include "session/map_model.h"

#include "formats/container/container.h"
#include "formats/onnx/near_miss.h"

namespace edgewise {

Bytes map_model(const std::filesystem::path& path) {
  onnx::refuse_model_folder(path);
  Bytes file = map_file(path);
  if (container::has_magic(file)) return file;
  onnx::refuse_near_miss(file.text());
  require(path.extension() != ".ewm" || !onnx::looks_like_model(file.text()),
          "it is an ONNX model, not an Edgewise container; end its name in .onnx");
  return file;
}

}  // namespace edgewise
