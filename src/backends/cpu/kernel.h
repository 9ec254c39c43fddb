// How a CPU kernel is written: as a job class, which make_kernel() turns into a row of the table.
#pragma once

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/operands.h"

namespace edgewise::cpu {

/// How much work a job has, and how many threads may share it.
struct Workload {
  double nanoseconds;
  int threads;

  /// Enough tasks to even out the threads, but none so short that handing it out shows.
  int64_t tasks(int per_thread = 4) const;
  /// More of them, for a job whose tasks go on from the scratch that the one before left.
  int64_t fine_tasks() const;
};

/// The base of the job classes. Each task takes some rows and some columns of the work, in whatever
/// sense suits the kernel. A job class adds a type `Problem`, for its operands as it reads them,
/// and:
///
///     static bool computes(const Step&);   // Whatever the layouts are.
///     static Problem read(StepReader&);
///     static double cycles(const Variant&, const Step&, const Problem&);
///     JobClass(const Variant&, const Step&, const Problem&, const Workload&);
class GridJob : public Job {
 public:
  /// The step in the layouts that the kernel likes. A job class hides this unless it is row-major.
  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{request.step}};
  }

  int64_t tasks() const final { return grid_.tasks(); }
  int64_t scratch_bytes() const final { return scratch_bytes_; }
  void run(const Call& call, int64_t task) const final {
    compute(call, grid_.rows_of(task), grid_.columns_of(task));
  }

 protected:
  explicit GridJob(const Variant& variant, const Grid& grid = {})
      : variant_(variant), grid_(grid) {}

  virtual void compute(const Call& call, const Range& rows, const Range& columns) const = 0;

  const Isa& isa() const { return variant_.isa; }
  const Microkernels& micro() const { return *isa().micro; }
  const IntegerMicrokernels& integers() const { return *isa().integers; }

  Variant variant_;
  Grid grid_;
  int64_t scratch_bytes_ = 0;
};

/// One row of the kernel table. The functions are those of Backend, for this kernel alone.
struct Kernel {
  std::string name;
  Variant variant;
  bool (*computes)(const Step&);
  /// It and the others are only for steps that the kernel computes.
  std::vector<Candidate> (*propose)(const Variant&, const Request&);
  /// These two are empty or null if the layouts do not suit.
  std::optional<double> (*estimate)(const Variant&, const Step&);
  std::unique_ptr<Job> (*bind)(const Variant&, const Step&, int threads);
};
using Kernels = std::vector<Kernel>;

template <typename JobClass>
Kernel make_kernel(std::string name, const Variant& variant) {
  const auto estimate = [](const Variant& own, const Step& step) -> std::optional<double> {
    StepReader in{own, step};
    const auto problem = JobClass::read(in);
    if (!in.suits) return std::nullopt;
    return call_nanoseconds(own.isa, JobClass::cycles(own, step, problem));
  };
  const auto bind = [](const Variant& own, const Step& step, int threads) -> std::unique_ptr<Job> {
    StepReader in{own, step};
    const auto problem = JobClass::read(in);
    if (!in.suits) return nullptr;
    const double nanoseconds = call_nanoseconds(own.isa, JobClass::cycles(own, step, problem));
    return std::make_unique<JobClass>(own, step, problem, Workload{nanoseconds, threads});
  };
  return {std::move(name), variant, JobClass::computes, JobClass::propose, estimate, bind};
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

/// Whether no operand is empty, as all but the reference need.
bool has_elements(const Step& step);
/// And all are float32.
bool is_plain_float(const Step& step);

/// The steps of Request::in_offered_layouts(), whose output may overwrite any of those inputs.
std::vector<Candidate> in_place_candidates(const Request& request, size_t inputs);

// Each file in kernels/ ends in one of these.
void add_blocks(Kernels& kernels, const Isa& isa);
void add_cache(Kernels& kernels, const Isa& isa);
void add_chain(Kernels& kernels, const Isa& isa);
void add_elementwise(Kernels& kernels, const Isa& isa);
void add_fallback(Kernels& kernels, const Isa& isa);
void add_gemm(Kernels& kernels, const Isa& isa);
void add_int8_depthwise(Kernels& kernels, const Isa& isa);
void add_int8_winograd(Kernels& kernels, const Isa& isa);
void add_matmul(Kernels& kernels, const Isa& isa);
void add_movement(Kernels& kernels, const Isa& isa);
void add_recurrence(Kernels& kernels, const Isa& isa);
void add_reduce(Kernels& kernels, const Isa& isa);
void add_resample(Kernels& kernels, const Isa& isa);
void add_rows(Kernels& kernels, const Isa& isa);
void add_rotary(Kernels& kernels, const Isa& isa);
void add_scalar(Kernels& kernels, const Isa& isa);
void add_window(Kernels& kernels, const Isa& isa);
void add_winograd(Kernels& kernels, const Isa& isa);
// These are for a variant in 16 bits.
void add_half_chain(Kernels& kernels, const Variant& variant);
void add_half_gemm(Kernels& kernels, const Variant& variant);

}  // namespace edgewise::cpu
