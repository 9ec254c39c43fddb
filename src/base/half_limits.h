// The range of IEEE 754 binary16.
#pragma once

namespace edgewise {

inline constexpr double kLargestHalf = 65504;
inline constexpr double kSmallestHalf = 0x1p-24;
inline constexpr double kSmallestNormalHalf = 0x1p-14;

}  // namespace edgewise
