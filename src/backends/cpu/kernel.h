#pragma once

#include <functional>
#include <string>

#include "backends/cpu/isa.h"
#include "program/backend.h"

namespace edgewise::cpu {

/// What sets apart the kernels that one job class serves.
struct Variant {
  const Isa& isa;
  /// The width of the register tile of a product.
  int vectors = 1;
  /// The side of Winograd's output tile.
  int side = 0;
  int spare_registers = 0;

  int64_t tile_width() const { return vectors * isa.lanes; }
  int64_t tile_height() const {
    return std::max(tile_rows(isa.registers - spare_registers, vectors), 1);
  }
};

/// One row of the kernel table. The functions are those of Backend, for this kernel alone.
struct Kernel {
  std::string name;
  std::function<std::vector<Candidate>(const Request&)> propose;
  std::function<std::optional<double>(const Step&)> estimate;
  std::function<std::unique_ptr<Job>(const Step&, int threads)> bind;
};
using Kernels = std::vector<Kernel>;

/// The parts of the scratch, for Call::lacks: inputs as a job stages them, and what is made of
/// those.
inline constexpr size_t kStaged = 0;
inline constexpr size_t kDerived = 1;

/// Whether no operand is empty, as all but the reference need.
bool has_elements(const Step& step);
/// And all are float32.
bool is_plain_float(const Step& step);

/// Makes a kernel of a job class, which provides:
///
///     static bool computes(const Step&);          // Whatever the layouts are.
///     static std::vector<Candidate> propose(const Variant&, const Request&);
///     static std::optional<Problem> read(const Variant&, const Step&);   // If the layouts suit.
///     static double cycles(const Variant&, const Step&, const Problem&);
///     JobClass(const Variant&, const Step&, const Problem&, const Workload&);
template <typename JobClass>
Kernel make_kernel(std::string name, const Variant& variant);

/// How much work a job has, and how many threads may share it.
struct Workload {
  double nanoseconds;
  int threads;

  /// Enough tasks to even out the threads, but none so short that handing it out shows.
  int64_t tasks(int per_thread = 4) const;
  /// More of them, for a job whose tasks go on from the scratch that the one before left.
  int64_t fine_tasks() const;
};

template <typename JobClass>
Kernel make_kernel(std::string name, const Variant& variant) {
  const auto estimate = [variant](const Step& step) -> std::optional<double> {
    if (!JobClass::computes(step)) return std::nullopt;
    const auto problem = JobClass::read(variant, step);
    if (!problem) return std::nullopt;
    constexpr double kCallCycles = 200;
    return (JobClass::cycles(variant, step, *problem) + kCallCycles) /
           variant.isa.cycles_per_nanosecond;
  };
  return {std::move(name),
          [variant](const Request& request) {
            return JobClass::computes(request.step) ? JobClass::propose(variant, request)
                                                    : std::vector<Candidate>{};
          },
          estimate,
          [variant, estimate](const Step& step, int threads) -> std::unique_ptr<Job> {
            const std::optional<double> nanoseconds = estimate(step);
            require(nanoseconds.has_value(), "kernel '{}' cannot take its operands", step.kernel);
            return std::make_unique<JobClass>(variant, step, *JobClass::read(variant, step),
                                              Workload{*nanoseconds, threads});
          }};
}

/// Adds a kernel for each register tile, named like "linear_6x16".
template <typename JobClass>
void add_tiled_kernels(Kernels& kernels, std::string_view name, Variant variant) {
  for (variant.vectors = 1; variant.vectors <= kMaxTileVectors; ++variant.vectors) {
    if (variant.tile_height() < 4) continue;
    kernels.push_back(make_kernel<JobClass>(
        fmt::format("{}_{}x{}", name, variant.tile_height(), variant.tile_width()), variant));
  }
}

// Each file in kernels/ ends in one of these.
void add_attention(Kernels& kernels, const Isa& isa);
void add_int8_depthwise(Kernels& kernels, const Isa& isa);
void add_int8_elementwise(Kernels& kernels, const Isa& isa);
void add_int8_pools(Kernels& kernels, const Isa& isa);
void add_int8_winograd(Kernels& kernels, const Isa& isa);
void add_chain(Kernels& kernels, const Isa& isa);
void add_conv(Kernels& kernels, const Isa& isa);
void add_copy(Kernels& kernels, const Isa& isa);
void add_custom(Kernels& kernels, const Isa& isa);
void add_elementwise(Kernels& kernels, const Isa& isa);
void add_gather(Kernels& kernels, const Isa& isa);
void add_linear(Kernels& kernels, const Isa& isa);
void add_matmul(Kernels& kernels, const Isa& isa);
void add_normalize(Kernels& kernels, const Isa& isa);
void add_recurrence(Kernels& kernels, const Isa& isa);
void add_reduce(Kernels& kernels, const Isa& isa);
void add_resize(Kernels& kernels, const Isa& isa);
void add_sample(Kernels& kernels, const Isa& isa);
void add_scalar(Kernels& kernels, const Isa& isa);
void add_select(Kernels& kernels, const Isa& isa);
void add_window(Kernels& kernels, const Isa& isa);
void add_winograd(Kernels& kernels, const Isa& isa);

/// Runs any primitive on its reference evaluation.
Kernel reference_kernel(const Isa& isa);

}  // namespace edgewise::cpu
