#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "edgewise/error.h"

namespace edgewise {

inline Bytes bytes_of(std::string_view text) {
  const auto copy = std::make_shared<std::string>(text);
  return {{copy, reinterpret_cast<const std::byte*>(copy->data())}, copy->size()};
}

/// Succeeds if `body` throws an Error that mentions `cause`.
template <typename Body>
::testing::AssertionResult is_refused(std::string_view cause, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    return ::testing::AssertionResult(message.find(cause) != std::string_view::npos) << message;
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace edgewise
