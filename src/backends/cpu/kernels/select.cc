// Where the largest or the smallest floats of each row are.
#include <bit>
#include <cmath>

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/operands.h"
#include "backends/cpu/parts/reduction.h"
#include "ops/rows.h"
#include "ops/selection.h"

namespace edgewise::cpu {
namespace {

bool reads_floats(const Step& step) {
  return has_elements(step) && step.inputs[0].type.dtype == DType::kFloat32;
}

class ArgJob final : public Job {
 public:
  using Problem = Reduction;

  static bool computes(const Step& step) {
    return (step.op.is(Op::kArgMax, Op::kArgMin)) && reads_floats(step);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return Reduction::propose(request);
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    return Reduction::of(step);
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& problem) {
    return static_cast<double>(step.inputs[0].type.count()) *
           (problem.elements.stride == 1 ? 2 : 3);
  }

  ArgJob(const Variant& /*variant*/, const Step& step, const Problem& problem,
         const Workload& workload)
      : p_(problem),
        sign_(step.op == Op::kArgMax ? 1 : -1),
        prefers_last_(step.op.get<ops::ArgReduce>().last),
        grid_(Grid::by_rows(p_.outer.count(), p_.results.extent, workload.tasks())) {}

  int64_t tasks() const override { return grid_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    const Range outer = grid_.rows_of(task), results = grid_.columns_of(task);
    for (int64_t i = outer.first; i < outer.end(); ++i) {
      const Positions at = p_.outer.at(i);
      for (int64_t j = results.first; j < results.end(); ++j) {
        call.output<int64_t>()[at[0] + j] =
            best_index(call.operand(0) + at[1] + j * p_.results.strides[1]);
      }
    }
  }

 private:
  int64_t best_index(const float* x) const {
    int64_t index = 0;
    float best = sign_ * *x;
    for (int64_t i = 1; i < p_.elements.extent; ++i) {
      const float value = sign_ * x[i * p_.elements.stride];
      if (prefers_last_ ? value < best : !(value > best)) continue;
      best = value;
      index = i;
    }
    return index;
  }

  Problem p_;
  float sign_;
  bool prefers_last_;
  Grid grid_;
};

/// Each element becomes one integer, of its rank and its index. Only those that beat the k-th best
/// so far are kept, and they are thinned out whenever the list is full.
class TopJob final : public Job {
 public:
  struct Problem {
    Rows input;
    Rows output;
  };

  static bool computes(const Step& step) {
    return step.op == Op::kTopIndices && reads_floats(step) &&
           step.inputs[0].shape()[1] < UINT32_MAX;
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return {{request.step}};
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const std::optional<Rows> input = Rows::of(step.inputs[0]), output = Rows::of(step.output());
    return input && output ? std::optional(Problem{*input, *output}) : std::nullopt;
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    return static_cast<double>(4 * step.inputs[0].type.count() + 200 * step.output().type.count());
  }

  TopJob(const Variant& /*variant*/, const Step& step, const Problem& problem,
         const Workload& workload)
      : p_(problem),
        columns_(step.inputs[0].shape()[1]),
        k_(step.output().shape()[1]),
        capacity_(std::min(columns_ + 1, 2 * k_ + 16)),
        flip_(step.op.get<ops::TopIndices>().largest ? UINT32_MAX : 0),
        rows_(step.output().shape()[0], workload.tasks()) {}

  int64_t tasks() const override { return rows_.parts(); }
  int64_t scratch_bytes() const override { return capacity_ * int64_t{sizeof(uint64_t)}; }

  void run(const Call& call, int64_t task) const override {
    const Range rows = rows_[task];
    auto* keys = reinterpret_cast<uint64_t*>(call.scratch);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      const float* x = call.operand(0) + p_.input.starts.at(row);
      uint64_t* end = keys;
      uint64_t limit = UINT64_MAX;
      for (int64_t i = 0; i < columns_; ++i) {
        const uint64_t key = uint64_t{rank(x[i]) ^ flip_} << 32 | i;
        if (key >= limit) continue;
        *end++ = key;
        if (end != keys + capacity_) continue;
        std::nth_element(keys, keys + k_, end);
        end = keys + k_;
        limit = *end;
      }
      std::nth_element(keys, keys + k_, end);
      std::sort(keys, keys + k_);
      std::transform(keys, keys + k_, call.output<int64_t>() + p_.output.starts.at(row),
                     [](uint64_t key) { return static_cast<uint32_t>(key); });
    }
  }

 private:
  /// Grows with `x`. NaN is the largest, and the zeros are equal.
  static uint32_t rank(float x) {
    if (std::isnan(x)) return UINT32_MAX;
    const auto bits = std::bit_cast<uint32_t>(x);
    return x < 0 ? ~bits : bits | 0x80000000U;
  }

  Problem p_;
  int64_t columns_;
  int64_t k_;
  int64_t capacity_;
  uint32_t flip_;
  Split rows_;
};

}  // namespace

void add_select(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ArgJob>("arg_best", {isa}));
  kernels.push_back(make_kernel<TopJob>("top_k", {isa}));
}

}  // namespace edgewise::cpu
