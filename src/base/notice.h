#pragma once

#include <fmt/core.h>

#include "edgewise/compile.h"

namespace edgewise {

/// To the handler, or else to standard error.
inline void notify(const NoticeHandler& handler, std::string_view text) {
  handler ? handler(text) : fmt::print(stderr, "edgewise: {}\n", text);
}

template <typename First, typename... Rest>
void notify(const NoticeHandler& handler, fmt::format_string<First, Rest...> format, First&& first,
            Rest&&... rest) {
  notify(handler, fmt::vformat(format, fmt::make_format_args(first, rest...)));
}

}  // namespace edgewise
