#include "base/pages.h"
#include "exec/executor.h"

namespace edgewise {
namespace {

const Bytes& made_by(const WeightRecipe& recipe, TransformedWeights& made) {
  for (const auto& [other, bytes] : made) {
    if (recipe.source.storage() == other.source.storage() && recipe.packs_like(other)) return bytes;
  }
  const std::shared_ptr<std::byte> memory = allocate_pages(recipe.bytes());
  recipe.pack(memory.get());
  return made.emplace_back(recipe, Bytes{memory, static_cast<size_t>(recipe.bytes())}).second;
}

}  // namespace

void transform_weights(Program& program, const Backend& cpu, TransformedWeights& made) {
  for (const Step& stored : program.steps) {
    if (stored.inputs.size() <= kTransformedInput) continue;
    const Operand& weights = stored.inputs[kTransformedInput];
    const auto source = program.untransformed.find(weights.location);
    if (weights.space != Space::kWeights || source == program.untransformed.end()) continue;
    const Step step = at_typical_sizes(stored);
    validate_types(step);
    const WeightRecipe recipe{source->second, -1, weights.stored_shape(), weights.layout,
                              cpu.transform(step)};
    if (!recipe.transform || weights.type != recipe.source.type()) continue;
    program.weights[source->first] = made_by(recipe, made);
    program.untransformed.erase(source);
  }
  require(program.untransformed.empty(), "no kernel makes some of its weights");
}

}  // namespace edgewise
