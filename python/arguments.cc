#include "arguments.h"

#include "text.h"

namespace edgewise::python {
namespace {

ImageSize as_size(nb::handle value, std::string_view name) {
  if (const auto side = try_as<int64_t>(value)) return {*side, *side};
  const auto size = as<std::array<int64_t, 2>>(value, name, "an integer or (width, height)");
  return {size[0], size[1]};
}

}  // namespace

void reject(nb::handle value, std::string_view name, std::string_view expected) {
  fail<InputError>("{} must be {}, not {}", name, expected, describe(value));
}

size_t as_position(nb::handle value, std::string_view name,
                   std::initializer_list<std::string_view> words) {
  const std::optional<std::string> given = try_as<std::string>(value);
  std::string expected;
  for (const std::string_view& word : words) {
    if (given == word) return &word - words.begin();
    const bool is_last = &word + 1 == words.end();
    expected += fmt::format("{}'{}'", expected.empty() ? "" : is_last ? " or " : ", ", word);
  }
  reject(value, name, expected);
}

std::filesystem::path to_path(nb::handle value, std::string_view name) {
  return as<std::filesystem::path>(value, name, "a path");
}

nb::dict to_dict(nb::handle value, std::string_view name, std::string_view expected) {
  if (nb::isinstance<nb::dict>(value)) return nb::borrow<nb::dict>(value);
  if (!nb::hasattr(value, "keys")) reject(value, name, expected);
  nb::dict entries;
  entries.update(value);
  return entries;
}

Shapes as_shapes(nb::handle value) {
  Shapes shapes;
  for (const auto [key, shape] : to_dict(value, "shapes", "a dict of input names to dimensions")) {
    const std::string name = name_from_python(key);
    shapes[name] = as<std::vector<int64_t>>(shape, fmt::format("the shape of '{}'", name),
                                            "a sequence of integers");
  }
  return shapes;
}

std::optional<nb::object> given(const nb::kwargs& arguments, const char* name) {
  nb::object value = arguments[name];
  if (value.is_none()) return std::nullopt;
  return value;
}

bool is_set(const nb::kwargs& arguments, const char* name) {
  const auto value = given(arguments, name);
  return value && as<bool>(*value, name, "True or False");
}

ImageSettings to_image_settings(const nb::kwargs& arguments) {
  ImageSettings image;
  if (const auto value = given(arguments, "resize")) {
    image.resize_shorter = try_as<int64_t>(*value);
    if (!image.resize_shorter) image.resize = as_size(*value, "resize");
  }
  if (const auto value = given(arguments, "crop")) image.crop = as_size(*value, "crop");
  if (const auto value = given(arguments, "mean")) {
    image.mean = as_list<float>(*value, "mean", "a number, or one for each channel");
  }
  if (const auto value = given(arguments, "std")) {
    image.std = as_list<float>(*value, "std", "a number, or one for each channel");
  }
  if (const auto value = given(arguments, "channel_order")) {
    image.channel_order = as_choice<ChannelOrder>(*value, "channel_order", {"rgb", "bgr"});
  }
  return image;
}

void raise_pending_signals() {
  const nb::gil_scoped_acquire gil;
  if (gil.is_valid() && PyErr_CheckSignals() != 0) nb::raise_python_error();
}

}  // namespace edgewise::python
