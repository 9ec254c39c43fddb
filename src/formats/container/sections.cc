#include "formats/container/sections.h"

#include "base/pages.h"

namespace edgewise::container {

std::span<std::byte> SectionWriter::buffer(int64_t size) {
  if (size > capacity_) buffer_ = allocate_pages(capacity_ = 2 * size);
  return {buffer_.get(), static_cast<size_t>(size)};
}

uint32_t SectionWriter::add(std::span<const std::byte> bytes) {
  const ContentKey key(bytes);
  const auto [entry, is_new] = by_content_.try_emplace(key, sections_.size());
  if (is_new) {
    sections_.push_back({static_cast<uint64_t>(file_.size()), key.size, key.whole});
    file_.write(bytes);
    constexpr std::array<std::byte, kAlignment> kZeros{};
    file_.write(std::span(kZeros).first(round_up(file_.size(), kAlignment) - file_.size()));
  }
  return entry->second;
}

uint32_t SectionWriter::add(const WeightRecipe& recipe) {
  const std::span<std::byte> packed = buffer(recipe.bytes());
  recipe.pack(packed.data());
  const uint32_t section = add(packed);
  if (!recipe.transform) untransformed_.insert({recipe.value, {recipe, section}});
  return section;
}

std::optional<SectionWriter::Written> SectionWriter::find(int32_t value) const {
  const auto [first, end] = untransformed_.equal_range(value);
  return first == end ? std::nullopt : std::optional(first->second);
}

std::map<size_t, SectionWriter::Written> SectionWriter::find_within(const Bytes& file) const {
  std::map<size_t, Written> found;
  for (const auto& [value, written] : untransformed_) {
    const Tensor& source = written.recipe.source;
    const size_t offset = reinterpret_cast<uintptr_t>(source.storage()) -
                          reinterpret_cast<uintptr_t>(file.data.get());
    if (source.count() > 0 && source.layout().is_permutation() &&
        !written.recipe.layout.repeats() && file.contains(offset, source.type().bytes())) {
      found.emplace(offset, written);
    }
  }
  size_t end = 0;
  for (auto patch = found.begin(); patch != found.end();) {
    if (patch->first < end) {
      patch = found.erase(patch);
    } else {
      end = patch->first + patch->second.recipe.source.type().bytes();
      ++patch;
    }
  }
  return found;
}

uint32_t SectionWriter::add_rest(const Bytes& file, const std::map<size_t, Written>& patches) {
  std::byte* const start = buffer(static_cast<int64_t>(file.size)).data();
  std::byte* end = start;
  const std::byte* next = file.data.get();
  for (const auto& [offset, patch] : patches) {
    end = std::copy(next, file.data.get() + offset, end);
    next = file.data.get() + offset + patch.recipe.source.type().bytes();
  }
  return add(std::span(start, std::copy(next, file.data.get() + file.size, end)));
}

}  // namespace edgewise::container
