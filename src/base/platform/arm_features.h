// The extensions of a 64-bit Arm processor, as each operating system tells them.
#pragma once

#ifdef __aarch64__
#include <cstdint>

#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <sys/auxv.h>
#endif

namespace edgewise::platform {

struct ArmFeature {
  /// On Linux and Android. Bits from 64 on are those of AT_HWCAP2.
  int hwcap_bit;
  const char* sysctl_name;
  /// For IsProcessorFeaturePresent().
  int windows_number;
};

inline constexpr ArmFeature kDotprod = {20, "hw.optional.arm.FEAT_DotProd", 43};
inline constexpr ArmFeature kFp16 = {10, "hw.optional.arm.FEAT_FP16", 43};  // Implied by sdot.
inline constexpr ArmFeature kBf16 = {64 + 14, "hw.optional.arm.FEAT_BF16", 68};
inline constexpr ArmFeature kSme = {64 + 23, "hw.optional.arm.FEAT_SME", 70};
inline constexpr ArmFeature kI8mm = {64 + 13, "hw.optional.arm.FEAT_I8MM", 66};

inline bool has(const ArmFeature& feature) {
#if defined(__APPLE__)
  int32_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(feature.sysctl_name, &value, &size, nullptr, 0) == 0 && value != 0;
#elif defined(_WIN32)
  return IsProcessorFeaturePresent(feature.windows_number) != 0;
#else
  return (getauxval(feature.hwcap_bit < 64 ? AT_HWCAP : AT_HWCAP2) >> feature.hwcap_bit % 64 & 1) !=
         0;
#endif
}

}  // namespace edgewise::platform
#endif
