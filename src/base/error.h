#pragma once

#include <fmt/core.h>

#include <utility>

#include "edgewise/error.h"

namespace edgewise {

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// Calls `body`, and puts `context` (a file or a node) in front of any error it throws.
template <typename Body>
decltype(auto) in_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", context);
  }
}

}  // namespace edgewise
