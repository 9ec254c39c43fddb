#include "backends/cpu/isa.h"

#include <cstdlib>

#include "base/error.h"
#include "base/platform/arm_features.h"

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
  const bool has_vnni = true, has_bf16 = true;
#else
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw")) {
    return;
  }
  const bool has_vnni = __builtin_cpu_supports("avx512vnni");
  // Intel's cores multiply bfloat16 vectors no faster than float32 ones.
  const bool has_bf16 = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#endif
  enable("avx512", kAvx512Microkernels, kAvx512Integers);
  if (!has_vnni) return;
  enable("avx512-vnni", kAvx512Microkernels, kAvx512Integers, &kAvx512VnniDots);
  if (!has_bf16) return;
  enable("avx512-bf16", kAvx512Microkernels, kAvx512Integers, &kAvx512VnniDots).bfloat16s =
      &kAvx512Bfloat16s;
#elif defined(__aarch64__)
  using namespace platform;
  // Every such processor has NEON, whose vectors are as long as the portable ones.
  for (const char* name : {"neon", "portable"}) enable(name, kNeonMicrokernels, kNeonIntegers);
  const auto extend = [&](std::string_view name, const DotMicrokernels& dots) -> Isa& {
    Isa& isa = enable(name, kNeonMicrokernels, kNeonIntegers, &dots);
    isa.float16s = &kNeonFloat16s;
    if (isa.has_bfloat16) isa.bfloat16s = &kNeonBfloat16s;
    return isa;
  };
  if (!has(kDotprod) || !has(kFp16)) return;
  extend("neon-dotprod", kNeonDotprodDots);
  if (!has(kI8mm) || !has(kBf16)) return;
  extend("neon-i8mm", kNeonI8mmDots);
  if (!has(kSme) || streaming_vector_bytes() != kOuterTile / 2 * int64_t{sizeof(float)}) return;
  extend("neon-sme", kNeonI8mmDots).outer_gemm = outer_gemm;
#endif
}

std::vector<Isa> list_isas() {
  constexpr Isa kAvx512{"avx512", 16, 32, 3.5, 1 << 20, nullptr, "avx512", kWidenedPairs};
  constexpr Isa kAvx2{"avx2", 8, 16, 3.2, 512 << 10, nullptr, "avx2", kWidenedPairs, true, true};
  Isa neon{"neon", 4, 32, 2.5, 512 << 10, nullptr, "neon", kWidenedPairs};
  neon.access = RowAccess::kLanes;
  constexpr Isa kPortable{"portable", 4, 16, 1.5, 256 << 10, nullptr, "portable", kWidenedPairs};
  const auto extended = [](Isa isa, std::string_view name, DotForm form,
                           bool Isa::*gain = nullptr) {
    isa.name = name;
    isa.dot_form = form;
    isa.has_acc16 = false;
    if (gain != nullptr) isa.*gain = true;
    return isa;
  };
  const Isa dotprod = extended(neon, "neon-dotprod", kSignedByteQuads, &Isa::has_float16);
  const Isa i8mm = extended(dotprod, "neon-i8mm", kByteOctets, &Isa::has_bfloat16);
  std::vector<Isa> isas = {extended(kAvx512, "avx512-bf16", kByteQuads, &Isa::has_bfloat16),
                           extended(kAvx512, "avx512-vnni", kByteQuads),
                           kAvx512,
                           extended(kAvx2, "avx-vnni", kByteQuads),
                           kAvx2,
                           extended(i8mm, "neon-sme", kByteOctets, &Isa::has_outer_gemm),
                           i8mm,
                           dotprod,
                           neon,
                           kPortable};
  detect(isas);
  return isas;
}

}  // namespace

DType Isa::narrowest(CpuPrecision allowed) const {
  using enum CpuPrecision;
  // Float16 doubles the rate on every core that has it, and bfloat16 only on some.
  if (has_float16 && (allowed == kFloat16 || allowed == kFast)) return DType::kFloat16;
  if (has_bfloat16 && (allowed == kBfloat16 || allowed == kFast)) return DType::kBfloat16;
  return DType::kFloat32;
}

std::vector<const Isa*> Isa::lineage() const {
  std::vector<const Isa*> list;
  for (const Isa& isa : all_isas()) {
    if (isa.name == name || (!list.empty() && isa.base == base)) list.push_back(&isa);
  }
  return list;
}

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
