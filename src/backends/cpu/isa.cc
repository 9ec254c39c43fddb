#include "backends/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace edgewise::cpu {
namespace {

const Microkernels* avx2() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &kAvx2Microkernels;
#endif
  return nullptr;
}

const Microkernels* avx512() {
#if defined(EDGEWISE_EMULATE_AVX512)
  if (avx2() != nullptr) return &kAvx512Microkernels;
#elif defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return &kAvx512Microkernels;
  }
#endif
  return nullptr;
}

const Microkernels* neon() {
#ifdef __aarch64__
  return &kNeonMicrokernels;
#else
  return nullptr;
#endif
}

}  // namespace

std::span<const Isa> all_isas() {
  static const Isa isas[] = {
      {"avx512", 16, 32, 3.5, 1 << 20, avx512()},
      {"avx2", 8, 16, 3.2, 512 << 10, avx2()},
      {"neon", 4, 32, 2.5, 512 << 10, neon()},
      {"portable", 4, 16, 1.5, 256 << 10, &kPortableMicrokernels},
  };
  return isas;
}

const Isa& find_isa(std::string_view name) {
  const char* forced = name.empty() ? std::getenv("EDGEWISE_CPU") : nullptr;
  if (forced != nullptr) name = forced;
  const std::span<const Isa> isas = all_isas();
  const auto isa = std::ranges::find_if(isas, [&](const Isa& each) {
    return name.empty() ? each.micro != nullptr : each.name == name;
  });
  require(isa != isas.end(), "unknown instruction set '{}'{}; use avx512, avx2, neon or portable",
          name, forced != nullptr ? " in EDGEWISE_CPU" : "");
  return *isa;
}

}  // namespace edgewise::cpu
