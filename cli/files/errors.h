// Almost all that the command refuses itself is wrong input, so that is the default kind.
#pragma once

#include <fmt/core.h>

#include "edgewise/error.h"

namespace edgewise::cli {

template <typename Kind = InputError, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

template <typename Kind = InputError, typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail<Kind>(format, std::forward<Args>(args)...);
}

/// Calls `body`, and names `context`, such as a file, in any Error that it throws.
template <typename Body>
decltype(auto) in_context(const std::string& context, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    if (!context.empty()) error.add_context(context);
    throw;
  }
}

}  // namespace edgewise::cli
