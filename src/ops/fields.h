#pragma once

#include <functional>

#include "base/attributes.h"
#include "base/dtype.h"

namespace edgewise {

/// Connects the members of a struct with named attributes, in either direction. So one function,
/// `fields`, both writes an operator to a file and reads it back. Writing changes no member, and
/// reading leaves those as they are whose attribute is absent.
class Fields {
 public:
  using SizeChange = std::function<Size(Size)>;

  static Fields reading(const Attributes& from) { return {&from, nullptr}; }
  static Fields writing(Attributes& to) { return {nullptr, &to}; }
  /// It neither reads nor writes, but applies `change` to each member that is a Size.
  static Fields changing(const SizeChange& change) { return {nullptr, nullptr, &change}; }

  bool reads() const { return from_ != nullptr; }
  /// Null unless it is changing().
  const SizeChange* size_change() const { return change_; }

  void operator()(std::string_view name, Sizes& sizes) const {
    if (change_ != nullptr) {
      for (Size& size : sizes) size = (*change_)(size);
    } else if (to_ != nullptr) {
      to_->set(std::string(name), is_open(sizes) ? Attributes::Value(sizes) : typical(sizes));
    } else if (from_->has(name)) {
      const auto* open = std::get_if<Sizes>(&from_->entries().find(name)->second);
      sizes = open != nullptr ? *open : to_sizes(from_->ints(name));
    }
  }
  void operator()(std::string_view name, Shape& shape) const {
    Sizes sizes = to_sizes(shape);
    (*this)(name, sizes);
    if (to_ == nullptr) shape = Shape(sizes);
  }
  /// A number is stored as one, and a formula as a list of one.
  void operator()(std::string_view name, Size& size) const {
    if (change_ != nullptr) {
      size = (*change_)(size);
    } else if (to_ != nullptr) {
      to_->set(std::string(name), size.is_open() ? Attributes::Value(Sizes{size}) : size.typical());
    } else if (from_->has(name)) {
      const auto* open = std::get_if<Sizes>(&from_->entries().find(name)->second);
      size = open != nullptr && open->size() == 1 ? open->front() : Size(from_->integer(name));
    }
  }

  /// For numbers, flags, element types, text, Ints and Floats.
  template <typename T>
  void operator()(std::string_view name, T& value) const {
    if (to_ != nullptr) {
      to_->set(std::string(name), static_cast<Stored<T>>(value));
    } else if (reads() && from_->has(name)) {
      value = narrowed<T>(name, from_->get<Stored<T>>(name));
    }
  }

  /// The same, but it is not written while it has the value `absent`.
  template <typename T>
  void optional(std::string_view name, T& value, const T& absent = {}) const {
    if (from_ != nullptr || value != absent) (*this)(name, value);
  }
  void optional(std::string_view name, std::optional<double>& value) const {
    if (from_ != nullptr && from_->has(name)) value = from_->real(name);
    if (to_ != nullptr && value) (*this)(name, *value);
  }

  /// For an enum. `names` are those of its values, in order.
  template <typename Enum>
  void choice(std::string_view name, Enum& value,
              std::initializer_list<std::string_view> names) const {
    if (change_ != nullptr) return;
    std::string text(names.begin()[static_cast<size_t>(value)]);
    (*this)(name, text);
    const auto* found = std::ranges::find(names, text);
    require<UnsupportedError>(found != names.end(), "{} '{}' is not supported", name, text);
    if (from_ != nullptr) value = static_cast<Enum>(found - names.begin());
  }

  /// For a whole set of attributes, whose names get `prefix`.
  void nested(std::string_view prefix, Attributes& inner) const {
    if (change_ != nullptr) return;
    for (const auto& [name, value] : (to_ != nullptr ? inner : *from_).entries()) {
      if (to_ != nullptr) to_->set(std::string(prefix) + name, value);
      if (to_ == nullptr && name.starts_with(prefix)) inner.set(name.substr(prefix.size()), value);
    }
  }

 private:
  template <typename T>
  using Stored = std::conditional_t<std::is_floating_point_v<T>, double,
                                    std::conditional_t<std::is_scalar_v<T>, int64_t, T>>;

  Fields(const Attributes* from, Attributes* to, const SizeChange* change = nullptr)
      : from_(from), to_(to), change_(change) {}

  template <typename T>
  static T narrowed(std::string_view name, const Stored<T>& stored) {
    if constexpr (std::is_same_v<T, DType>) return checked_dtype(stored);
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      require(std::in_range<T>(stored), "{} {} is out of range", name, stored);
    }
    return static_cast<T>(stored);
  }

  const Attributes* from_;
  Attributes* to_;
  const SizeChange* change_;
};

/// A struct whose fields are read from `attributes`.
template <typename T>
T read_fields(const Attributes& attributes, T defaults = {}) {
  defaults.fields(Fields::reading(attributes));
  return defaults;
}

}  // namespace edgewise
