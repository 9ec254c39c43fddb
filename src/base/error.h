// Errors get their kind where it is known. That is at the check, as in
// require<UnsupportedError>(...), or else at a boundary, as in in_context<InvalidModelError>(...):
// a shape rule cannot tell whether a damaged file or a wrong option is to blame, but its caller
// can.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "edgewise/error.h"

namespace edgewise {

/// What no input is to blame for: a lack of memory, a full disk, or a fault in Edgewise. No
/// boundary gives it another kind, and users see it as a plain Error.
class SystemError : public Error {
 public:
  using Error::Error;
};

template <typename Kind>
[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args args) {
  throw Kind(fmt::vformat(format, args));
}

template <typename Kind = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted<Kind>(format, fmt::make_format_args(args...));
}

template <typename Kind = Error, typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw_formatted<Kind>(format, fmt::make_format_args(args...));
}

/// Call it while an exception is handled. It throws that again, with `context` (a file or a node)
/// in front if it is an Error or a lack of memory. An Error that has no kind gets `Kind`.
template <typename Kind = Error>
[[noreturn]] void rethrow_in(std::string_view context);

/// Calls `body`, and passes whatever that throws through rethrow_in().
template <typename Kind = Error, typename Body>
decltype(auto) in_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_in<Kind>(context);
  }
}

}  // namespace edgewise
