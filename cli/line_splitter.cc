#include "line_splitter.h"

#include "base/error.h"

namespace edgewise::cli {
namespace {

constexpr std::string_view kBatchCure =
    "give files that hold a whole batch each, or run the model with a batch of 1";

}  // namespace

LineSplitter::LineSplitter(const RunCommand& command, std::vector<std::string> outputs)
    : path_(command.model.path),
      model_(in_context(path_,
                        [&] {
                          return ModelFile(path_, map_file(path_),
                                           {.as_written = command.session.as_written,
                                            .extra_outputs = command.session.extra_outputs});
                        })),
      outputs_(std::move(outputs)) {}

const LineSplitter::Splits& LineSplitter::splits_for(std::span<const TensorView> inputs) {
  Shapes shapes;
  for (const TensorView& input : inputs) shapes.emplace(input.name, to_ints(input.shape));
  if (const auto known = known_.find(shapes); known != known_.end()) return known->second;
  Splits splits = in_context(path_, [&] { return follow(shapes); });
  return known_[shapes] = std::move(splits);
}

LineSplitter::Splits LineSplitter::follow(const Shapes& shapes) const {
  Phases phases;
  const auto [model, stage] = model_.first_stage(shapes, phases);
  require(stage.remainder == nullptr,
          "{} depends on the values of a whole batch, so the outputs cannot be split among the "
          "lines that make it up; {}",
          stage.asker, kBatchCure);
  Splits splits;
  size_t position = 0;
  for (BatchSplit& split : split_batch(model.graph)) {
    const std::string& name = model.graph.outputs[position++].name;
    if (std::ranges::count(outputs_, name) == 0) continue;
    require(split.is_possible,
            "output '{}' cannot be split among the lines that make up a batch, as {}; leave it out "
            "with a '%' line that names the other outputs, {}",
            name,
            split.mixer.empty() ? "none of its axes has a part for each"
                                : fmt::format("node '{}' may mix them", split.mixer),
            kBatchCure);
    splits[name] = std::move(split);
  }
  return splits;
}

}  // namespace edgewise::cli
