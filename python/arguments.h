// Python arguments as C++ ones. None means the default. A value of the wrong kind throws an Error
// that names the argument; whether a value of the right kind makes sense is for the library to say.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "edgewise/compile.h"

namespace edgewise::python {

namespace nb = nanobind;

/// `expected` completes the sentence "`name` must be ...", here and below.
[[noreturn]] void reject(nb::handle value, std::string_view name, std::string_view expected);

template <typename T>
std::optional<T> try_as(nb::handle value) {
  T result{};
  if (!nb::try_cast(value, result)) return std::nullopt;
  return result;
}

template <typename T>
T as(nb::handle value, std::string_view name, std::string_view expected) {
  std::optional<T> result = try_as<T>(value);
  if (!result) reject(value, name, expected);
  return *std::move(result);
}

/// A sequence, or one item that stands for a sequence of one.
template <typename T>
std::vector<T> as_list(nb::handle value, std::string_view name, std::string_view expected) {
  if (auto items = try_as<std::vector<T>>(value)) return *std::move(items);
  return {as<T>(value, name, expected)};
}

/// The position of `value` among `words`.
size_t as_position(nb::handle value, std::string_view name,
                   std::initializer_list<std::string_view> words);

template <typename Enum>
Enum as_choice(nb::handle value, std::string_view name,
               std::initializer_list<std::string_view> words) {
  return static_cast<Enum>(as_position(value, name, words));
}

std::filesystem::path to_path(nb::handle value, std::string_view name);
/// The entries of any mapping.
nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected);
Shapes as_shapes(nb::handle value);

/// The argument `name`, unless it is None.
std::optional<nb::object> given(const nb::kwargs& arguments, const char* name);
bool is_set(const nb::kwargs& arguments, const char* name);

/// Leaves `option` as it is if the argument is None.
template <typename T>
void read(const nb::kwargs& arguments, const char* name, T& option, std::string_view expected) {
  if (const auto value = given(arguments, name)) option = as<T>(*value, name, expected);
}

template <typename Enum>
void read_choice(const nb::kwargs& arguments, const char* name, Enum& option,
                 std::initializer_list<std::string_view> words) {
  if (const auto value = given(arguments, name)) option = as_choice<Enum>(*value, name, words);
}

ImageSettings to_image_settings(const nb::kwargs& arguments);

/// Lets Ctrl-C interrupt work that runs without the GIL.
void raise_pending_signals();

}  // namespace edgewise::python
