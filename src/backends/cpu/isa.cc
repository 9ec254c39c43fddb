#include "backends/cpu/isa.h"

#include <cstdlib>

#include "backends/cpu/arm_features.h"
#include "base/error.h"

namespace edgewise::cpu {
namespace {

/// Gives their microkernels to the sets that run here.
void detect(std::vector<Isa>& isas) {
  // An extension also passes its own dot products.
  const auto enable = [&](std::string_view name, const Microkernels& micro,
                          const IntegerMicrokernels& integers,
                          const DotMicrokernels* dots = nullptr) -> Isa& {
    Isa& isa = *std::ranges::find(isas, name, &Isa::name);
    isa.micro = &micro;
    isa.integers = &integers;
    isa.dots = dots != nullptr ? dots : &integers.widened;
    return isa;
  };
#ifndef __aarch64__
  enable("portable", kPortableMicrokernels, kPortableIntegers);
#endif
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
  enable("avx2", kAvx2Microkernels, kAvx2Integers).acc16 = &kAvx2Acc16;
  if (__builtin_cpu_supports("avxvnni"))
    enable("avx-vnni", kAvx2Microkernels, kAvx2Integers, &kAvxVnniDots);
#ifdef EDGEWISE_EMULATE_AVX512
  const bool has_vnni = true;
#else
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw")) {
    return;
  }
  const bool has_vnni = __builtin_cpu_supports("avx512vnni");
#endif
  enable("avx512", kAvx512Microkernels, kAvx512Integers);
  if (has_vnni) enable("avx512-vnni", kAvx512Microkernels, kAvx512Integers, &kAvx512VnniDots);
#elif defined(__aarch64__)
  // Every such processor has NEON, whose vectors are as long as the portable ones.
  for (const char* name : {"neon", "portable"}) enable(name, kNeonMicrokernels, kNeonIntegers);
  if (!has(kDotprod)) return;
  enable("neon-dotprod", kNeonMicrokernels, kNeonIntegers, &kNeonDotprodDots);
  if (has(kI8mm)) enable("neon-i8mm", kNeonMicrokernels, kNeonIntegers, &kNeonI8mmDots);
#endif
}

std::vector<Isa> list_isas() {
  constexpr Isa kAvx512{"avx512", 16, 32, 3.5, 1 << 20, nullptr, "avx512", kWidenedPairs};
  constexpr Isa kAvx2{"avx2", 8, 16, 3.2, 512 << 10, nullptr, "avx2", kWidenedPairs, true, true};
  Isa neon{"neon", 4, 32, 2.5, 512 << 10, nullptr, "neon", kWidenedPairs};
  neon.access = RowAccess::kLanes;
  constexpr Isa kPortable{"portable", 4, 16, 1.5, 256 << 10, nullptr, "portable", kWidenedPairs};
  const auto extended = [](Isa isa, std::string_view name, DotForm form) {
    isa.name = name;
    isa.dot_form = form;
    isa.has_acc16 = false;
    return isa;
  };
  std::vector<Isa> isas = {extended(kAvx512, "avx512-vnni", kByteQuads),
                           kAvx512,
                           extended(kAvx2, "avx-vnni", kByteQuads),
                           kAvx2,
                           extended(neon, "neon-i8mm", kByteOctets),
                           extended(neon, "neon-dotprod", kSignedByteQuads),
                           neon,
                           kPortable};
  detect(isas);
  return isas;
}

}  // namespace

std::span<const Isa> all_isas() {
  static const std::vector<Isa> isas = list_isas();
  return isas;
}

const Isa& find_isa(std::string_view name) {
  const char* forced = name.empty() ? std::getenv("EDGEWISE_CPU") : nullptr;
  if (forced != nullptr) name = forced;
  std::string names;
  for (const Isa& isa : all_isas()) {
    if (name.empty() ? isa.micro != nullptr : isa.name == name) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", isa.name);
  }
  fail<InputError>("unknown instruction set '{}'{}; use one of {}", name,
                   forced != nullptr ? " in EDGEWISE_CPU" : "", names);
}

}  // namespace edgewise::cpu
