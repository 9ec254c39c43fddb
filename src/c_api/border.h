// The border between C and C++, which no exception crosses.
#pragma once

#include "base/error.h"
#include "edgewise/c_api.h"
#include "edgewise/generator.h"
#include "edgewise/session.h"
#include "edgewise/system.h"

/// A setter writes to each of these that has its option.
struct ew_options {  // NOLINT(readability-identifier-naming)
  edgewise::SessionOptions session;
  edgewise::CompileOptions compile;
  int64_t context = 0;
  edgewise::Sampling sampling;
};

namespace edgewise::c_api {

/// Becomes EW_ERROR_ARGUMENT.
class ArgumentError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

template <typename T>
T* not_null(T* pointer, std::string_view name) {
  require<ArgumentError>(pointer != nullptr, "the argument '{}' is null", name);
  return pointer;
}

/// Checks the shape that a caller gives for `input`.
inline std::span<const int64_t> shape_of(const char* input, const int64_t* shape, int32_t rank) {
  require<ArgumentError>(rank >= 0 && rank <= EW_MAX_RANK, "input '{}' cannot have the rank {}",
                         input, rank);
  require<ArgumentError>(shape != nullptr || rank == 0, "the shape of input '{}' is null", input);
  return {shape, static_cast<size_t>(rank)};
}

inline Bytes borrow_argument(const void* data, size_t bytes) {
  return borrow({static_cast<const std::byte*>(not_null(data, "data")), bytes});
}

/// Keeps the message of the exception that is being handled, for ew_last_error().
ew_status status_of_current_exception() noexcept;

template <typename Body>
ew_status status_of(const Body& body) noexcept {
  try {
    body();
    return EW_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

}  // namespace edgewise::c_api
