#include "exec/executor.h"

namespace edgewise {

void transform_weights(Program& program, const Backend& cpu) {
  Plan plan;
  std::vector<int64_t> buffers;
  for (const Step& stored : program.steps) {
    if (stored.inputs.size() <= kTransformedInput) continue;
    const Operand& weights = stored.inputs[kTransformedInput];
    const auto source = program.untransformed.find(weights.location);
    if (weights.space != Space::kWeights || source == program.untransformed.end()) continue;
    const Step step = at_typical_sizes(stored);
    validate_types(step);
    WeightTransform transform = cpu.transform(step);
    if (!transform || weights.type != source->second.type()) continue;
    plan.recipes.push_back(
        {source->second, -1, weights.stored_shape(), weights.layout, std::move(transform)});
    buffers.push_back(source->first);
    program.untransformed.erase(source);
  }
  require(program.untransformed.empty(), "no kernel makes some of its weights");
  if (buffers.empty()) return;
  const std::vector<Bytes> weights = with_packed_weights(std::move(plan)).weights;
  for (size_t i = 0; i < buffers.size(); ++i) program.weights[buffers[i]] = weights[i];
}

}  // namespace edgewise
