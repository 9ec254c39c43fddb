// Sums, means and extremes of rows, whether their elements or the rows themselves are adjacent.
#include <numeric>

#include "backends/cpu/kernel.h"
#include "ops/quantized.h"
#include "ops/rows.h"

namespace edgewise::cpu {
namespace {

/// What the reductions have in common. Tasks take iterations of the outer loops, and results.
class ReductionJob : public GridJob {
 public:
  /// Operand 0 of the loops is the output.
  struct Problem {
    LoopNest outer;
    Loop results;
    Mode elements;
  };

  /// A candidate for each offered layout, with its results in the order of its rows.
  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates;
    for (const Layout& offer : request.offers[0]) {
      const std::optional<Layout::Rows> rows = offer.rows(request.step.inputs[0].shape()[1]);
      if (!rows) continue;
      Step& step = candidates.emplace_back(Candidate{request.step}).step;
      step.inputs[0].layout = offer;
      step.outputs[0].layout = rows->starts.compacted();
    }
    return candidates;
  }

  static Problem read(StepReader& in) {
    const Operand& input = in.step.inputs[0];
    const Layout::Rows rows = in.need(input.layout.rows(input.shape()[1]));
    in.expect(!input.packed_shape && rows.within.modes().size() <= 1);
    if (!in.suits) return {};
    const Mode elements = rows.within.modes().empty() ? Mode{1, 1} : rows.within.modes()[0];
    LoopNest outer = in.need(LoopNest::over(std::array{in.step.output().layout, rows.starts}));
    const bool adjacent = !outer.loops.empty() && outer.loops.back().strides[0] == 1;
    const Loop results = adjacent ? outer.take_innermost() : Loop{1, {1, 1}};
    in.expect(elements.stride == 1 || results.strides[1] == 1);
    return {outer, results, elements};
  }

  void compute(const Call& call, const Range& outer, const Range& results) const final {
    for (int64_t i = outer.first; i < outer.end(); ++i) {
      const Positions at = p_.outer.at(i);
      reduce(call, at[1] + results.first * row_stride(), {at[0] + results.first, results.count});
    }
  }

 protected:
  ReductionJob(const Variant& variant, const Problem& problem, int64_t tasks, int64_t grain)
      : GridJob(variant,
                Grid::by_rows(problem.outer.count(), problem.results.extent, tasks, grain)),
        p_(problem) {}

  /// Computes the elements `to` of the output. The row of the first starts at `from` in the input.
  virtual void reduce(const Call& call, int64_t from, const Range& to) const = 0;
  int64_t row_stride() const { return p_.results.strides[1]; }

  Problem p_;
};

std::optional<Fold> fold_of(const Op& op) {
  if (op.is(Op::kReduceSum, Op::kReduceMean)) return Fold::kSum;
  if (op == Op::kReduceMax) return Fold::kMax;
  if (op == Op::kReduceMin) return Fold::kMin;
  return std::nullopt;
}

class FloatReduceJob final : public ReductionJob {
 public:
  static bool computes(const Step& step) { return fold_of(step.op) && is_plain_float(step); }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Isa& isa = variant.isa;
    const int64_t results = problem.results.extent, elements = problem.elements.extent;
    const double each = problem.elements.stride == 1
                            ? row_cycles(isa, results, elements + 4 * isa.lanes, 4)
                            : row_cycles(isa, elements, results, 2);
    return overlapped(static_cast<double>(problem.outer.count()) * (each + 20),
                      traffic_cycles(isa, step));
  }

  FloatReduceJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : ReductionJob(variant, problem, workload.tasks(1),
                     problem.elements.stride == 1 ? 1 : variant.isa.lanes),
        fold_(micro().reduce[static_cast<int>(*fold_of(step.op))]),
        scale_(step.op == Op::kReduceMean ? 1 / static_cast<float>(p_.elements.extent) : 1) {}

 private:
  void reduce(const Call& call, int64_t from, const Range& to) const override {
    fold_({call.operand(0) + from, call.output() + to.first, to.count, row_stride(),
           p_.elements.extent, p_.elements.stride, scale_});
  }

  Microkernel<ReduceArgs> fold_;
  float scale_;
};

class Int8MeanJob final : public ReductionJob {
 public:
  static bool computes(const Step& step) {
    return step.op == Op::kQReduceMean && has_elements(step) &&
           step.inputs[0].shape()[1] <= INT32_MAX / UINT8_MAX;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const auto count = static_cast<double>(step.inputs[0].type.count());
    return 10 * static_cast<double>(step.output().type.count()) +
           count / (problem.results.strides[1] == 1 ? variant.isa.lanes : 1);
  }

  Int8MeanJob(const Variant& variant, const Step& step, const Problem& problem,
              const Workload& workload)
      : ReductionJob(variant, problem, workload.tasks(1), kLine),
        op_(step.op.get<ops::QReduceMean>()) {}

 private:
  static constexpr int64_t kLine = 64;
  static constexpr int64_t kBlock = 512;

  void reduce(const Call& call, int64_t from, const Range& to) const override {
    const int64_t stride = row_stride(), length = p_.elements.extent;
    const float scale = op_.affine.scale / static_cast<float>(length);
    for_each_block(to, kBlock, kLine, [&](const Range& block) {
      const uint8_t* x = call.operand<uint8_t>(0) + from + (block.first - to.first) * stride;
      std::array<int32_t, kBlock> sums;
      if (stride == 1)
        integers().sum_of_rows(sums.data(), x, p_.elements.stride, length, block.count);
      for (int64_t i = 0; i < block.count; ++i) {
        if (stride != 1) sums[i] = std::accumulate(x + i * stride, x + i * stride + length, 0);
        const float mean = static_cast<float>(sums[i] - length * op_.affine.zero_point) * scale;
        if (op_.output.to == DType::kUint8) {
          call.output<uint8_t>()[block.first + i] = op_.output.to_byte(mean);
        } else {
          call.output()[block.first + i] = mean;
        }
      }
    });
  }

  ops::QReduceMean op_;
};

class ArgReduceJob final : public ReductionJob {
 public:
  static bool computes(const Step& step) {
    return step.op.is(Op::kArgMax, Op::kArgMin) && has_elements(step) &&
           step.inputs[0].type.dtype == DType::kFloat32;
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& problem) {
    return static_cast<double>(step.inputs[0].type.count()) *
           (problem.elements.stride == 1 ? 2 : 3);
  }

  ArgReduceJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : ReductionJob(variant, problem, workload.tasks(), 1),
        sign_(step.op == Op::kArgMax ? 1 : -1),
        prefers_last_(step.op.get<ops::ArgReduce>().last) {}

 private:
  void reduce(const Call& call, int64_t from, const Range& to) const override {
    for (int64_t i = 0; i < to.count; ++i) {
      call.output<int64_t>()[to.first + i] = best_index(call.operand(0) + from + i * row_stride());
    }
  }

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

  float sign_;
  bool prefers_last_;
};

}  // namespace

void add_reduce(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<FloatReduceJob>("reduce", {isa}));
  kernels.push_back(make_kernel<Int8MeanJob>("int8_mean", {isa}));
  kernels.push_back(make_kernel<ArgReduceJob>("arg_best", {isa}));
}

}  // namespace edgewise::cpu
