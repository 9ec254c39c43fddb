#include "base/attributes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace edgewise {
namespace {

template <typename T>
std::string show(const T& value) {
  return fmt::format("{}", value);
}

template <typename T>
std::string show(const std::vector<T>& values) {
  return fmt::format("[{}]", fmt::join(values, ","));
}

}  // namespace

std::string to_string(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes.entries()) {
    if (!text.empty()) text += ' ';
    text += name + '=' + std::visit([](const auto& held) { return show(held); }, value);
  }
  return text;
}

}  // namespace edgewise
