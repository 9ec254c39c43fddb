#include <algorithm>

#include "frontend/import.h"
#include "frontend/stages.h"
#include "fuzz/targets.h"
#include "legalize/kernels.h"

namespace edgewise::fuzz {
namespace {

/// Stands for the disk: the model's folder holds a small file under any name.
Bytes external_data(const std::filesystem::path& path) {
  promise(*path.lexically_normal().begin() == "folder", "external data leaves the model's folder");
  return as_mapped(std::string(1024, '\1'));
}

/// Every open size is 2.
Shapes shapes_for(const onnx::Model& model) {
  Shapes shapes;
  for (const onnx::Declaration& input : model.inputs) {
    Ints shape = onnx::describe(input).shape;
    std::ranges::replace(shape, kDynamic, 2);
    shapes.emplace(input.name, std::move(shape));
  }
  return shapes;
}

void check_passes(Graph graph) {
  try {
    legalize_for_kernels(std::move(graph));
  } catch (const Error& error) {
    promise(std::string_view(error.what()).find("internal error") == std::string_view::npos,
            error.what());
  }
}

}  // namespace

void onnx_file(std::string_view file) {
  constexpr int kMostStages = 4;
  const onnx::Model model = onnx::read_model(as_mapped(file), "folder", external_data);
  onnx::check_supported(model);
  onnx::Stage stage = onnx::import_first_stage(model, shapes_for(model));
  for (int i = 1;; ++i) {
    check_passes(std::move(stage.graph));
    if (stage.remainder == nullptr || i == kMostStages) return;
    stage = onnx::import_next_stage(*stage.remainder, stage.remainder->baggage.typical_arguments(1),
                                    false);
  }
}

}  // namespace edgewise::fuzz
