#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace edgewise {

/// XXH3, 64 bits.
uint64_t checksum(std::span<const std::byte> bytes);
inline uint64_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

inline std::string to_hex(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

}  // namespace edgewise
