#include "program/weight.h"

#include "base/interrupt.h"
#include "base/pages.h"
#include "base/strided_copy.h"

namespace edgewise {

int64_t WeightRecipe::bytes() const { return Operand{source.type(), layout}.end_bytes(); }

void WeightRecipe::pack(std::byte* packed) const {
  stop_if_interrupted();
  if (source.count() == 0) return;
  if (transform) return transform(source, packed);
  const size_t size = size_of(source.dtype());
  const auto copy = [&](const Tensor& from, const Layout& to) {
    const bool in_step = LoopNest::over(std::array{to, from.layout()}).has_value();
    const Tensor ordered = in_step ? from : from.dense();
    copy_strided(packed, to, ordered.storage(), ordered.layout(), size);
  };
  if (shape == source.shape()) return copy(source, layout);

  // Padding cuts a block of the packing short, so go through a padded copy.
  const Tensor padded({source.dtype(), shape});
  const Tensor dense = source.dense();
  copy_strided(padded.ref().data, crop(shape, source.shape()), dense.storage(), dense.layout(),
               size);
  copy(padded, layout);
}

Layout crop(const Shape& padded, const Shape& shape) {
  return Layout::strided(shape, row_major_strides(padded));
}

Program with_packed_weights(Plan plan) {
  int64_t total = 0;
  for (const WeightRecipe& recipe : plan.recipes) total += round_up(recipe.bytes(), kAlignment);
  const std::shared_ptr<std::byte> memory = allocate_pages(total);
  const Bytes all{memory, static_cast<size_t>(total)};
  int64_t offset = 0;
  for (const WeightRecipe& recipe : plan.recipes) {
    recipe.pack(memory.get() + offset);
    plan.program.weights.push_back(all.slice(offset, recipe.bytes()));
    offset += round_up(recipe.bytes(), kAlignment);
  }
  return std::move(plan.program);
}

}  // namespace edgewise
