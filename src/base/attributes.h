#pragma once

#include <map>
#include <variant>

#include "base/shape.h"

namespace edgewise {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;

inline Ints to_ints(std::span<const int64_t> dims) { return {dims.begin(), dims.end()}; }
inline Ints to_ints(std::span<const Size> dims) { return {dims.begin(), dims.end()}; }
template <typename List>
Sizes to_sizes(const List& list) {
  return Sizes(list.begin(), list.end());
}

/// Settings by name, as files hold them. Operators keep theirs in structs; see ops/fields.h.
class Attributes {
 public:
  /// Sizes that are all numbers are Ints.
  using Value = std::variant<int64_t, double, std::string, Ints, Floats, Sizes>;
  using Map = std::map<std::string, Value, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return entries_.find(name) != entries_.end(); }
  void set(std::string name, Value value) { entries_[std::move(name)] = std::move(value); }
  const Map& entries() const { return entries_; }

  // Each throws if the attribute has another type, or is missing and has no fallback.
  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  double real(std::string_view name) const { return get<double>(name); }
  std::string_view text(std::string_view name) const { return get<std::string>(name); }
  const Ints& ints(std::string_view name) const { return get<Ints>(name); }
  const Floats& floats(std::string_view name) const { return get<Floats>(name); }
  Dims dims(std::string_view name) const { return Dims(ints(name)); }

  int64_t integer(std::string_view name, int64_t fallback) const {
    return has(name) ? integer(name) : fallback;
  }
  double real(std::string_view name, double fallback) const {
    return has(name) ? real(name) : fallback;
  }
  std::string_view text(std::string_view name, std::string_view fallback) const {
    return has(name) ? text(name) : fallback;
  }
  Dims dims(std::string_view name, const Dims& fallback) const {
    return has(name) ? dims(name) : fallback;
  }

  bool operator==(const Attributes&) const = default;

  template <typename T>
  const T& get(std::string_view name) const {
    const auto entry = entries_.find(name);
    require<InvalidModelError>(entry != entries_.end(), "attribute '{}' is missing", name);
    const T* value = std::get_if<T>(&entry->second);
    require<InvalidModelError>(value != nullptr, "attribute '{}' has the wrong type", name);
    return *value;
  }

 private:
  Map entries_;
};

/// "axis=1 pads=[0,1]".
std::string to_string(const Attributes& attributes);

}  // namespace edgewise
