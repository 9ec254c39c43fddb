// Where the k largest or smallest floats of each row are.
#include <bit>
#include <cmath>

#include "backends/cpu/kernel.h"
#include "ops/selection.h"

namespace edgewise::cpu {
namespace {

/// Each element becomes one integer, of its rank and its index. Only those that beat the k-th best
/// so far are kept, and they are thinned out whenever the list is full.
class TopKJob final : public GridJob {
 public:
  struct Problem {
    Rows input;
    Rows output;
  };

  static bool computes(const Step& step) {
    return step.op == Op::kTopIndices && has_elements(step) &&
           step.inputs[0].type.dtype == DType::kFloat32 && step.inputs[0].shape()[1] < UINT32_MAX;
  }

  static Problem read(StepReader& in) { return {in.input(0, Rows::of), in.output(Rows::of)}; }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    return static_cast<double>(4 * step.inputs[0].type.count() + 200 * step.output().type.count());
  }

  TopKJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : GridJob(variant, {Split(step.output().shape()[0], workload.tasks())}),
        p_(problem),
        columns_(step.inputs[0].shape()[1]),
        k_(step.output().shape()[1]),
        capacity_(std::min(columns_ + 1, 2 * k_ + 16)),
        flip_(step.op.get<ops::TopIndices>().largest ? UINT32_MAX : 0) {
    scratch_bytes_ = bytes_of<uint64_t>(capacity_);
  }

  void compute(const Call& call, const Range& rows, const Range& /*columns*/) const override {
    auto* keys = call.scratch.at<uint64_t>();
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
};

}  // namespace

void add_top_k(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<TopKJob>("top_k", {isa}));
}

}  // namespace edgewise::cpu
