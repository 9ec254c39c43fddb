#pragma once

#include <fmt/core.h>

#include "edgewise/compile.h"

namespace edgewise {

inline void notify(const NoticeHandler& handler, std::string_view text) {
  if (handler) return handler(text);
  fmt::print(stderr, "edgewise: {}\n", text);
}

}  // namespace edgewise
