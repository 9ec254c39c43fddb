#pragma once

#include <map>

#include "base/checksum.h"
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

  uint32_t add(const WeightRecipe& recipe);
  /// For a constant of the graph.
  std::optional<Written> find(int32_t value) const;

  /// Those whose sources fill a stretch of `file` each, by offset. They do not overlap.
  std::map<size_t, Written> find_within(const Bytes& file) const;
  /// Adds what `patches`, from find_within(), leave of `file`.
  uint32_t add_rest(const Bytes& file, const std::map<size_t, Written>& patches);

 private:
  std::span<std::byte> buffer(int64_t size);
  uint32_t add(std::span<const std::byte> bytes);

  AtomicFile& file_;
  std::vector<Section> sections_;
  std::map<ContentKey, uint32_t> by_content_;
  std::multimap<int32_t, Written> untransformed_;  ///< By WeightRecipe::value.
  std::shared_ptr<std::byte> buffer_;
  int64_t capacity_ = 0;
};

}  // namespace edgewise::container
