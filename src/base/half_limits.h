// The range of IEEE 754 binary16.
#pragma once

#include <cstdint>

namespace edgewise {

inline constexpr double kLargestHalf = 65504;
inline constexpr double kSmallestHalf = 0x1p-24;
inline constexpr double kSmallestNormalHalf = 0x1p-14;

/// Why a node stays in float32. Of several reasons, it has the last.
enum class HalfHazard : uint8_t {
  kNone,
  kLargeMask,    ///< It makes or reads an attention mask that is beyond float16.
  kLargeResult,  ///< A value may overflow, and would stay as large until it is clipped or output.
  kTooCoarse,    ///< It needs more than 11 bits, as an angle or a large integer does.
  kTooSmall,     ///< A value may vanish, and it or a later node would magnify the loss.
  kTooLarge,     ///< A value may overflow, and it or a later node would scale that down.
};

}  // namespace edgewise
