#include "ops/rotary.h"

#include "backends/cpu/kernel.h"

namespace edgewise::cpu {
namespace {

class RotaryJob final : public GridJob {
 public:
  struct Problem {
    Matrices x;
    Rows cos, sin;
    int64_t output_offset;
  };

  static bool computes(const Step& step) { return step.op == Op::kRotary && is_plain_float(step); }

  static Problem read(StepReader& in) {
    const Matrices x = in.input(0, Matrices::of);
    in.expect(x.column_stride == 1 && is_contiguous(in.step.output()));
    return {x, in.input(1, Rows::of), in.input(2, Rows::of), in.step.output().layout.offset()};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Shape& shape = step.output().shape();
    return row_cycles(variant.isa, shape[0] * shape[1], shape[2], 6);
  }

  RotaryJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant, {Split(step.output().shape()[0], workload.tasks())}),
        heads_(step.output().shape()[1]),
        depth_(step.output().shape()[2]),
        turned_(step.inputs[1].shape()[1]),
        interleaved_(step.op.get<ops::Rotary>().interleaved),
        p_(problem) {}

  void compute(const Call& call, const Range& tokens, const Range& /*columns*/) const override {
    for (int64_t token = tokens.first; token < tokens.end(); ++token) {
      const float* x = call.operand(0) + p_.x.starts.at(token);
      const float* cos = call.operand(1) + p_.cos.starts.at(token);
      const float* sin = call.operand(2) + p_.sin.starts.at(token);
      float* y = call.output() + p_.output_offset + token * heads_ * depth_;
      for (int64_t head = 0; head < heads_; ++head, x += p_.x.row_stride, y += depth_) {
        micro().rotary({x, cos, sin, y, turned_, interleaved_});
        std::copy(x + turned_, x + depth_, y + turned_);
      }
    }
  }

 private:
  int64_t heads_, depth_, turned_;
  bool interleaved_;
  Problem p_;
};

}  // namespace

void add_rotary(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<RotaryJob>("rotary", {isa}));
}

}  // namespace edgewise::cpu
