#include "backends/cpu/peak.h"

#include <algorithm>

#include "base/pages.h"
#include "base/stopwatch.h"

namespace edgewise::cpu {
namespace {

/// `work` returns how much it did.
template <typename Work>
double best_rate(double milliseconds, const Work& work) {
  double best = 0;
  const Stopwatch total;
  do {
    const Stopwatch lap;
    const auto amount = static_cast<double>(work());
    best = std::max(best, amount / (lap.milliseconds() * 1e6));
  } while (total.milliseconds() < milliseconds);
  return best;
}

}  // namespace

double measure_macs_per_nanosecond(const Isa& isa, double milliseconds) {
  constexpr int64_t kRounds = 100'000;
  float seed = 1;
  return best_rate(milliseconds, [&] { return isa.micro->multiply_only(kRounds, seed); });
}

double measure_bytes_per_nanosecond(const Isa& isa, int64_t bytes, double milliseconds) {
  const int64_t half = bytes / 2 / int64_t{sizeof(float)};
  const std::shared_ptr<std::byte> memory = allocate_pages(bytes);
  std::fill_n(memory.get(), bytes, std::byte{});
  auto* floats = reinterpret_cast<float*>(memory.get());
  return best_rate(milliseconds, [&] {
    isa.micro->copy({floats, 0, floats + half, 0, 1, half});
    return bytes;
  });
}

}  // namespace edgewise::cpu
