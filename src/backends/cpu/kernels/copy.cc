// Copies from one layout to another, for any element type.
#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/move.h"
#include "base/strided_copy.h"

namespace edgewise::cpu {
namespace {

/// Rows and columns are shared out in multiples of this, which suits a transpose.
constexpr int64_t kGrain = 16;

class CopyJob final : public GridJob {
 public:
  using Problem = BlockedCopy;

  static bool computes(const Step& step) { return step.is_copy(); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates = in_place_candidates(request, 1);
    for (Candidate& candidate : candidates) candidate.overwritable.clear();
    return candidates;
  }

  static Problem read(StepReader& in) {
    const Operand& input = in.step.inputs[0];
    in.expect(!input.packed_shape);
    // Blocks of a few elements, as in a channel shuffle, lose to long strided ones.
    BlockedCopy best(in.need(LoopNest::over(std::array{in.step.output().layout, input.layout})));
    const Isa& isa = in.variant.isa;
    for (size_t i = 0; i < best.blocks.loops.size(); ++i) {
      for (Loop BlockedCopy::*side : {&BlockedCopy::rows, &BlockedCopy::columns}) {
        BlockedCopy other = best;
        std::swap(other.*side, other.blocks.loops[i]);
        if (2 * copy_cycles(isa, other) < copy_cycles(isa, best)) best = other;
      }
    }
    return best;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    return overlapped(copy_cycles(variant.isa, problem), traffic_cycles(variant.isa, step));
  }

  CopyJob(const Variant& variant, const Step& step, const Problem& problem,
          const Workload& workload)
      : GridJob(variant),
        p_(problem),
        dtype_(step.output().type.dtype),
        along_rows_(p_.rows.extent > p_.columns.extent / 4) {
    grid_ = Grid::by_rows(p_.blocks.count(), (along_rows_ ? p_.rows : p_.columns).extent,
                          workload.tasks(), kGrain);
  }

  void compute(const Call& call, const Range& blocks, const Range& part) const override {
    Loop rows = p_.rows, columns = p_.columns;
    Loop& cut = along_rows_ ? rows : columns;
    cut.extent = part.count;
    const auto size = static_cast<int64_t>(size_of(dtype_));
    for (int64_t block = blocks.first; block < blocks.end(); ++block) {
      const Positions at = p_.blocks.at(block);
      const int64_t to = at[0] + part.first * cut.strides[0];
      const int64_t from = at[1] + part.first * cut.strides[1];
      if (dtype_ == DType::kFloat32) {
        move_block(isa(), call.output() + to, call.operand(0) + from, rows, columns);
      } else {
        copy_block(call.output<char>() + to * size, call.operand<char>(0) + from * size, size, rows,
                   columns);
      }
    }
  }

 private:
  static double copy_cycles(const Isa& isa, const BlockedCopy& copy) {
    const auto addressing = static_cast<double>(15 * copy.blocks.loops.size());
    return static_cast<double>(copy.blocks.count()) *
           (addressing + move_cycles(isa, copy.rows, copy.columns));
  }

  Problem p_;
  DType dtype_;
  bool along_rows_;
};

}  // namespace

void add_copy(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<CopyJob>("copy", {isa}));
}

}  // namespace edgewise::cpu
