#include "edgewise/axes.h"

#include "compiler/model_file.h"
#include "formats/data/tensor_data.h"
#include "passes/axes.h"

namespace edgewise {

std::map<std::string, InputAxes> input_axes(const std::filesystem::path& model,
                                            const Shapes& shapes) {
  return in_context(model.string(), [&] {
    const Bytes bytes = map_file(model);
    const ModelFile file(model, bytes, {.as_written = !container::has_magic(bytes)});
    auto axes = find_input_axes(file.first_stage(shapes).graph);
    const TensorLayouts stored = file.settings().input_layouts;
    for (const auto& [name, shape] : shapes) {
      InputAxes& input = axes[name];
      input.has_stored_layout = stored.contains(name);
      if (input.has_stored_layout && !input.image && shape.size() >= 3) {
        input.image = ImageAxes{.has_channels_last = stored.at(name) == TensorLayout::kNhwc};
      }
    }
    return axes;
  });
}

std::map<std::string, BatchSplit> batch_splits(const std::filesystem::path& model,
                                               const Shapes& shapes,
                                               const SessionOptions& options) {
  return in_context(model.string(), [&] {
    const ModelFile file(
        model, map_file(model),
        {.as_written = options.as_written, .extra_outputs = options.extra_outputs});
    const ImportedStage stage = file.first_stage(shapes);
    if (stage.remainder != nullptr) {
      fail<UnsupportedError>(
          "{} depends on the values of a whole batch, so the outputs cannot be split among its "
          "items",
          stage.remainder->asker);
    }
    const Graph& graph = stage.graph;
    const auto batch_of = [&](const Port& input) {
      return graph.shape(input.value).empty() ? Size(0) : graph.shape(input.value)[0];
    };
    require<InputError>(std::ranges::all_of(graph.inputs,
                                            [&](const Port& input) {
                                              return batch_of(input) > 0 &&
                                                     batch_of(input) == batch_of(graph.inputs[0]);
                                            }),
                        "the inputs do not all have the same batch along axis 0");

    std::map<std::string, BatchSplit> splits;
    size_t position = 0;
    for (BatchSplit& split : split_batch(graph)) {
      splits[graph.outputs[position++].name] = std::move(split);
    }
    return splits;
  });
}

OwnedTensor BatchSplit::part(const TensorView& output, int64_t item) const {
  return share_tensor(batch_part(*this, borrow_tensor(output), item).copy());
}

}  // namespace edgewise
