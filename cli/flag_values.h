#pragma once

// Parsers for the values of flags. Each throws a UsageError that says what it expected.

#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/compile.h"

namespace edgewise::cli {

/// A command line that is wrong whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The items of a list, without the spaces around them. None may be empty.
std::vector<std::string> split(std::string_view list, char separator);

int64_t parse_integer(std::string_view text, int64_t least, int64_t most);

double parse_real(std::string_view text, double least, double most);

/// A number above 0, perhaps with K, M or G for a power of 1000, or Ki, Mi or Gi for one of 1024.
int64_t parse_bytes(std::string_view text);

/// The position of `text` in `choices`, which look like "raw|npy".
size_t parse_choice(std::string_view text, std::string_view choices);

/// Adds "NAME=1,3,224,224" to `shapes`. Without "NAME=", the name is empty.
void parse_shape(std::string_view text, Shapes& shapes);

/// Adds "NAME=nhwc" or "NAME=nchw" to `layouts`. Without "NAME=", the name is empty.
void parse_layout(std::string_view text, TensorLayouts& layouts);

/// The order of a raw file: channels first, channels last, or as the model has its input.
enum class RawLayout : uint8_t { kNchw, kNhwc, kModel };
/// By the name of the input. The one under the empty name is for all other images.
using RawLayouts = std::map<std::string, RawLayout>;
void parse_raw_layout(std::string_view text, RawLayouts& layouts);

/// "WxH", or "N" for a square.
ImageSize parse_size(std::string_view text);

/// "WxH", or "N" for the shorter side.
void parse_resize(std::string_view text, ImageSettings& settings);

/// One finite number, or three.
std::vector<float> parse_channel_values(std::string_view text);

/// As parse_channel_values(), but none may be zero.
std::vector<float> parse_deviations(std::string_view text);

}  // namespace edgewise::cli
