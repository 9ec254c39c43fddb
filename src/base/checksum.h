#pragma once

#include <fmt/core.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace edgewise {

/// XXH3, 64 bits.
uint64_t checksum(std::span<const std::byte> bytes);
inline uint64_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

/// Stands for a run of bytes, so that equal ones can be found without keeping them.
struct ContentKey {
  explicit ContentKey(std::span<const std::byte> bytes)
      : size(bytes.size()), whole(checksum(bytes)), head(checksum(bytes.first(bytes.size() / 8))) {}
  auto operator<=>(const ContentKey&) const = default;

  uint64_t size;
  /// The checksums of all the bytes, and of their first eighth.
  uint64_t whole;
  uint64_t head;
};

inline std::string to_hex(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

}  // namespace edgewise
