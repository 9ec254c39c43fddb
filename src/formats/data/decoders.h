#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>

#include "base/error.h"
#include "formats/data/image.h"

namespace edgewise {

Image decode_jpeg(const Bytes& file);
Image decode_png(const Bytes& file);

/// Carries an error out of a C library, through which no exception may pass.
class ErrorTrap {
 public:
  /// Calls `body` and throws if it raises. `body` must hold nothing with a destructor while it
  /// calls the library.
  template <typename Body>
  void guard(std::string_view context, const Body& body) {
    if (setjmp(target_) != 0) fail("{}: {}", context, message_.data());
    body();
  }

  [[noreturn]] void raise(const char* message) {
    std::snprintf(message_.data(), message_.size(), "%s", message);
    std::longjmp(target_, 1);
  }

 private:
  std::jmp_buf target_{};
  std::array<char, 256> message_{};
};

}  // namespace edgewise
