#include "base/attributes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace edgewise {

std::string to_string(const Attributes& attributes) {
  const auto show = []<typename T>(const T& held) {
    if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats> ||
                  std::is_same_v<T, Sizes>) {
      return fmt::format("[{}]", fmt::join(held, ","));
    } else {
      return fmt::format("{}", held);
    }
  };
  std::string text;
  for (const auto& [name, value] : attributes.entries()) {
    if (!text.empty()) text += ' ';
    text += name + '=' + std::visit(show, value);
  }
  return text;
}

}  // namespace edgewise
