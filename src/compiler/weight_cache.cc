#include "compiler/weight_cache.h"

#include "base/checksum.h"

namespace edgewise {
namespace {

/// Empty for weights that are too small to be worth keeping track of.
std::string key_of(const WeightRecipe& recipe) {
  constexpr int64_t kLeastBytes = 4096;
  if (recipe.bytes() < kLeastBytes) return {};
  const Tensor& source = recipe.source;
  const auto size = static_cast<int64_t>(size_of(source.dtype()));
  const std::span bytes(source.storage() + source.layout().first_position() * size,
                        source.storage() + source.layout().end_position() * size);
  const ContentKey content(bytes);
  return fmt::format("{:x} {:x} {} {} {} {} {}", content.whole, content.head,
                     to_string(source.type()), to_string(source.layout()), to_string(recipe.shape),
                     to_string(recipe.layout), recipe.transform != nullptr);
}

}  // namespace

Program WeightCache::pack(Plan plan) {
  std::erase_if(packed_, [](const auto& entry) { return entry.second.expired(); });
  Plan missing;
  std::vector<std::string> keys;
  for (const WeightRecipe& recipe : plan.recipes) {
    std::string key = key_of(recipe);
    plan.program.weights.push_back({packed_[key].lock(), static_cast<size_t>(recipe.bytes())});
    if (plan.program.weights.back().data != nullptr) continue;
    missing.recipes.push_back(recipe);
    keys.push_back(std::move(key));
  }
  const std::vector<Bytes> packed = with_packed_weights(std::move(missing)).weights;
  size_t next = 0;
  for (Bytes& weights : plan.program.weights) {
    if (weights.data != nullptr) continue;
    weights = packed[next];
    if (!keys[next].empty()) packed_[keys[next]] = weights.data;
    ++next;
  }
  return std::move(plan.program);
}

}  // namespace edgewise
