#pragma once

#include "base/checksum.h"
#include "base/pages.h"
#include "program/weight.h"

namespace edgewise::container {

/// Writes the sections of a container. Recipes are packed one at a time, and equal bytes are stored
/// once.
class SectionWriter {
 public:
  struct Section {
    uint64_t offset;
    uint64_t size;
    uint64_t checksum;
  };

  /// A section from which the source of its recipe can be read back.
  struct Written {
    WeightRecipe recipe;
    uint32_t section;
  };

  explicit SectionWriter(AtomicFile& file) : file_(file) {}

  const std::vector<Section>& sections() const { return sections_; }
  /// Of the file so far.
  int64_t size() const { return file_.size(); }

  uint32_t add(const WeightRecipe& recipe) {
    const std::span<std::byte> packed = buffer(recipe.bytes());
    recipe.pack(packed.data());
    const uint32_t section = add(packed);
    if (!recipe.transform) untransformed_.insert({recipe.value, {recipe, section}});
    return section;
  }

  /// For a constant of the graph.
  std::optional<Written> find(int32_t value) const {
    const auto [first, end] = untransformed_.equal_range(value);
    return first == end ? std::nullopt : std::optional(first->second);
  }

  /// Those whose sources fill a stretch of `file` each, by offset. They do not overlap.
  std::map<size_t, Written> find_within(const Bytes& file) const {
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

  /// Adds what `patches`, from find_within(), leave of `file`.
  uint32_t add_rest(const Bytes& file, const std::map<size_t, Written>& patches) {
    std::byte* const start = buffer(static_cast<int64_t>(file.size)).data();
    std::byte* end = start;
    const std::byte* next = file.data.get();
    for (const auto& [offset, patch] : patches) {
      end = std::copy(next, file.data.get() + offset, end);
      next = file.data.get() + offset + patch.recipe.source.type().bytes();
    }
    return add(std::span(start, std::copy(next, file.data.get() + file.size, end)));
  }

 private:
  std::span<std::byte> buffer(int64_t size) {
    if (size > capacity_) buffer_ = allocate_pages(capacity_ = 2 * size);
    return {buffer_.get(), static_cast<size_t>(size)};
  }

  uint32_t add(std::span<const std::byte> bytes) {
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

  AtomicFile& file_;
  std::vector<Section> sections_;
  std::map<ContentKey, uint32_t> by_content_;
  std::multimap<int32_t, Written> untransformed_;  ///< By WeightRecipe::value.
  std::shared_ptr<std::byte> buffer_;
  int64_t capacity_ = 0;
};

}  // namespace edgewise::container
