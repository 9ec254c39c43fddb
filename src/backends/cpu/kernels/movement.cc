// Kernels that move elements of any type: copies between layouts, Gather and GatherElements.
#include "backends/cpu/kernel.h"
#include "base/strided_copy.h"
#include "ops/elements.h"
#include "ops/index.h"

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

/// The data is [outer, size, inner] and the result [outer, count, inner]. Gather has `count`
/// indices, and GatherElements one for each result.
class GatherJob final : public GridJob {
 public:
  struct Problem {
    int64_t outer, size, count, inner;
    bool per_element;
    Positions offsets;  ///< Of the data, the indices and the result.
  };

  static bool computes(const Step& step) {
    if (!step.op.is(Op::kGather, Op::kGatherElements) || !has_elements(step)) return false;
    const TensorType& indices = step.inputs[1].type;
    if (indices.dtype != DType::kInt32 && indices.dtype != DType::kInt64) return false;
    if (step.op == Op::kGather) return true;
    const size_t axis = step.op.get<ops::GatherElements>().axis;
    Shape whole = step.inputs[0].shape();
    whole[axis] = indices.shape[axis];
    return whole == indices.shape;
  }

  static Problem read(StepReader& in) {
    const Step& step = in.step;
    in.expect(is_contiguous(step.output()));
    const Shape& x = step.inputs[0].shape();
    const size_t axis = step.op == Op::kGather ? step.op.get<ops::Gather>().axis
                                               : step.op.get<ops::GatherElements>().axis;
    const int64_t outer = element_count(x.before(axis)), inner = element_count(x.from(axis + 1));
    const Positions offsets = {in.vector(0).offset, in.vector(1).offset,
                               step.output().layout.offset()};
    const int64_t count = step.output().type.count() / (outer * inner);
    return {outer, x[axis], count, inner, step.op != Op::kGather, offsets};
  }

  static double cycles(const Variant& variant, const Step& /*step*/, const Problem& p) {
    if (p.per_element) return 3 * static_cast<double>(p.outer * p.count * p.inner);
    return row_cycles(variant.isa, p.outer * p.count, p.inner, 6);
  }

  GatherJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant, {Split(problem.outer * problem.count, workload.tasks())}),
        p_(problem),
        element_bytes_(static_cast<int64_t>(size_of(step.output().type.dtype))),
        wide_indices_(step.inputs[1].type.dtype == DType::kInt64) {}

  void compute(const Call& call, const Range& rows, const Range& /*columns*/) const override {
    wide_indices_ ? gather<int64_t>(call, rows) : gather<int32_t>(call, rows);
  }

 private:
  template <typename Index>
  void gather(const Call& call, const Range& rows) const {
    const int64_t row_bytes = p_.inner * element_bytes_;
    // What one index moves. A size that the compiler knows saves a call.
    const int64_t bytes = p_.per_element ? element_bytes_ : row_bytes, pieces = row_bytes / bytes;
    const Index* indices = call.operand<const Index>(1) + p_.offsets[1];
    const std::byte* x = call.buffers[0] + p_.offsets[0] * element_bytes_ +
                         rows.first / p_.count * p_.size * row_bytes;
    std::byte* y = call.buffers[2] + p_.offsets[2] * element_bytes_ + rows.first * row_bytes;
    for (int64_t row = rows.first, i = row % p_.count; row < rows.end(); ++row) {
      for (int64_t piece = 0; piece < pieces; ++piece, y += bytes) {
        const int64_t index =
            checked_index(indices[p_.per_element ? row * pieces + piece : i], p_.size);
        const std::byte* from = x + index * row_bytes + piece * bytes;
        bytes == sizeof(float) ? std::memcpy(y, from, sizeof(float)) : std::memcpy(y, from, bytes);
      }
      if (++i < p_.count) continue;
      i = 0;
      x += p_.size * row_bytes;
    }
  }

  Problem p_;
  int64_t element_bytes_;
  bool wide_indices_;
};

}  // namespace

void add_movement(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<CopyJob>("copy", {isa}));
  kernels.push_back(make_kernel<GatherJob>("gather", {isa}));
}

}  // namespace edgewise::cpu
