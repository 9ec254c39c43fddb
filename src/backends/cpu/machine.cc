#include "backends/cpu/isa.h"

#include "base/pages.h"
#include "base/platform/system.h"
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

/// Reads and writes both count.
double copy_rate(const Isa& isa, int64_t bytes, double milliseconds) {
  const int64_t half = bytes / 2 / int64_t{sizeof(float)};
  const std::shared_ptr<std::byte> memory = allocate_pages(bytes);
  std::fill_n(memory.get(), bytes, std::byte{});
  auto* floats = reinterpret_cast<float*>(memory.get());
  return best_rate(milliseconds, [&] {
    isa.micro->copy({floats, 0, floats + half, 0, 1, half});
    return bytes;
  });
}

}  // namespace

std::string processor_name() {
  const std::string name = platform::processor_name();
  return name.empty() ? "unknown processor" : name;
}

Machine measure_machine(const Isa& isa, double milliseconds) {
  constexpr int64_t kRounds = 100'000;
  constexpr int64_t kBeyondCaches = 96 << 20;
  float seed = 1;
  return {processor_name(),
          best_rate(milliseconds, [&] { return isa.micro->multiply_only(kRounds, seed); }),
          copy_rate(isa, isa.cache_bytes / 2, milliseconds),
          copy_rate(isa, kBeyondCaches, milliseconds)};
}

}  // namespace edgewise::cpu
