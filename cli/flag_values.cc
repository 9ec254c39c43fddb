#include "flag_values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "formats/data/image.h"

namespace edgewise::cli {
namespace {

void expect(bool condition, std::string_view what) {
  if (!condition) throw UsageError(fmt::format("expected {}", what));
}

template <typename Number>
bool parse_number(std::string_view text, Number& value) {
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  return error == std::errc() && end == last;
}

template <typename Layouts>
void parse_named_layout(std::string_view text, std::string_view choices, Layouts& layouts) {
  const size_t equals = text.rfind('=');
  const bool named = equals != std::string_view::npos;
  std::string word(text.substr(named ? equals + 1 : 0));
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto layout = static_cast<typename Layouts::mapped_type>(parse_choice(word, choices));
  expect(layouts.emplace(text.substr(0, named ? equals : 0), layout).second,
         "one layout for each name");
}

}  // namespace

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(separator, start) - start);
    const size_t first = item.find_first_not_of(' ');
    expect(first != std::string_view::npos, "no empty item in the list");
    items.emplace_back(item.substr(first, item.find_last_not_of(' ') + 1 - first));
    start += item.size() + 1;
  }
  return items;
}

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  expect(parse_number(text, value) && value >= least && value <= most,
         fmt::format("a whole number from {} to {}, not '{}'", least, most, text));
  return value;
}

double parse_real(std::string_view text, double least, double most) {
  double value = 0;
  expect(parse_number(text, value) && value >= least && value <= most,
         fmt::format("a number from {} to {}, not '{}'", least, most, text));
  return value;
}

size_t parse_choice(std::string_view text, std::string_view choices) {
  const std::vector<std::string> names = split(choices, '|');
  const auto choice = std::find(names.begin(), names.end(), text);
  expect(choice != names.end(), choices);
  return choice - names.begin();
}

int64_t parse_bytes(std::string_view text) {
  const auto take = [&](std::string_view letters) {
    const size_t found = text.empty() ? std::string_view::npos
                                      : letters.find(static_cast<char>(
                                            std::toupper(static_cast<unsigned char>(text.back()))));
    if (found != std::string_view::npos) text.remove_suffix(1);
    return static_cast<int>(found + 1);
  };
  take("B");
  const double base = take("I") > 0 ? 1024 : 1000;
  const double unit = std::pow(base, take("KMG"));
  while (text.ends_with(' ')) text.remove_suffix(1);
  double number = 0;
  expect(parse_number(text, number) && number * unit >= 1 && number * unit < 1e18,
         "a size such as 500000, 8M or 1.5GiB");
  return static_cast<int64_t>(number * unit);
}

void parse_shape(std::string_view text, Shapes& shapes) {
  const size_t equals = text.rfind('=');  // The name may contain more of them.
  const bool named = equals != std::string_view::npos;
  std::vector<int64_t> dims;
  for (const std::string& item : split(text.substr(named ? equals + 1 : 0), ',')) {
    expect(parse_number(item, dims.emplace_back()) && dims.back() >= 0,
           "sizes such as NAME=1,3,224,224");
  }
  expect(shapes.emplace(text.substr(0, named ? equals : 0), dims).second,
         "one shape for each input");
}

void parse_layout(std::string_view text, TensorLayouts& layouts) {
  parse_named_layout(text, "nchw|nhwc", layouts);
}

void parse_raw_layout(std::string_view text, RawLayouts& layouts) {
  parse_named_layout(text, "nchw|nhwc|model", layouts);
}

ImageSize parse_size(std::string_view text) {
  const std::vector<std::string> sides = split(text, 'x');
  expect(sides.size() <= 2, "N or WxH");
  return {parse_integer(sides.front(), 1, kMaxPixels), parse_integer(sides.back(), 1, kMaxPixels)};
}

void parse_resize(std::string_view text, ImageSettings& settings) {
  const ImageSize size = parse_size(text);
  if (text.find('x') == std::string_view::npos) {
    settings.resize_shorter = size.width;
  } else {
    settings.resize = size;
  }
}

std::vector<float> parse_channel_values(std::string_view text) {
  std::vector<float> values;
  for (const std::string& item : split(text, ',')) {
    expect(parse_number(item, values.emplace_back()) && std::isfinite(values.back()),
           "numbers such as 0.5,0.4,0.3");
  }
  expect(values.size() == 1 || values.size() == 3, "one number, or one for each of three channels");
  return values;
}

std::vector<float> parse_deviations(std::string_view text) {
  std::vector<float> values = parse_channel_values(text);
  expect(std::count(values.begin(), values.end(), 0.0F) == 0, "numbers other than 0");
  return values;
}

}  // namespace edgewise::cli
