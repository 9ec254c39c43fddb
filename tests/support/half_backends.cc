#include "support/half_backends.h"

#include <set>

#include "backends/cpu/micro/halves.h"
#include "backends/cpu/simd/portable.h"

namespace edgewise::testing {
namespace {

using PortableSimd = cpu::portable::Simd;
using HalfBits = std::array<uint16_t, size_t{2} * PortableSimd::kLanes>;

struct PortableFloat16s : PortableSimd {
  using Half = HalfBits;

  /// It asks for the loop that goes lane by lane.
  template <int Lane>
  static void fma_lane();
  template <int Lane>
  [[gnu::noinline]] static Half fma_half(Float a, Float b, Half c) {
    const float x = float16_value(std::bit_cast<HalfBits>(a)[Lane]);
    const auto weights = std::bit_cast<HalfBits>(b);
    for (size_t i = 0; i < c.size(); ++i) {
      c[i] = float16_bits(x * float16_value(weights[i]) + float16_value(c[i]));
    }
    return c;
  }
  static cpu::micro::Narrowed<PortableSimd> narrow(Float x) {
    cpu::micro::Narrowed<PortableSimd> y{};
    for (int i = 0; i < kLanes; ++i) y[i] = float16_bits(x[i]);
    return y;
  }
};

struct PortableBfloat16s : PortableSimd {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates know their layer.
  static Float fma(Float a, Float b, Float c) {
    using Bits = cpu::micro::VectorOf<uint32_t, sizeof(Float)>::Type;
    const auto first = [](Float x) { return std::bit_cast<Float>(std::bit_cast<Bits>(x) << 16); };
    const auto second = [](Float x) {
      return std::bit_cast<Float>(std::bit_cast<Bits>(x) & 0xffff0000);
    };
    return first(a) * first(b) + second(a) * second(b) + c;
  }
};

cpu::Isa made_up_isa() {
  static constexpr auto kFloat16s = cpu::micro::make_half_table<PortableFloat16s>();
  static constexpr auto kBfloat16s = cpu::micro::make_half_table<PortableBfloat16s>();
  cpu::Isa isa = cpu::find_isa("portable");
  isa.has_float16 = isa.has_bfloat16 = true;
  isa.float16s = &kFloat16s;
  isa.bfloat16s = &kBfloat16s;
  return isa;
}

}  // namespace

const std::vector<cpu::CpuBackend>& half_backends() {
  static const cpu::Isa made_up = made_up_isa();
  static const auto backends = [] {
    std::vector<cpu::CpuBackend> list;
    std::set<const cpu::HalfMicrokernels*> seen = {nullptr};
    for (const cpu::Isa* isa : {&made_up, &cpu::find_isa("")}) {
      if (seen.insert(isa->float16s).second) list.emplace_back(*isa, CpuPrecision::kFloat16);
      if (seen.insert(isa->bfloat16s).second) list.emplace_back(*isa, CpuPrecision::kBfloat16);
    }
    return list;
  }();
  return backends;
}

}  // namespace edgewise::testing
