// Kernels that turn each row of floats into another row: softmaxes, normalizations and top k.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "ops/rows.h"
#include "ops/selection.h"

namespace edgewise::cpu {
namespace {

template <OpKind Kind>
class NormalizeJob final : public GridJob {
  static constexpr bool kIsSoftmax = Kind == Op::kSoftmax || Kind == Op::kLogSoftmax;
  using Norm = std::conditional_t<Kind == Op::kRmsNorm, ops::RmsNorm, ops::LayerNorm>;

 public:
  struct Problem {
    Rows input;
    Rows output;
    Vector scale, bias;  ///< Of a normalization.
  };

  static bool computes(const Step& step) { return step.op == Kind && is_plain_float(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_place_candidates(request, 1);
  }

  static Problem read(StepReader& in) {
    const Rows input = in.input(0, Rows::of), output = in.output(Rows::of);
    return kIsSoftmax ? Problem{input, output} : Problem{input, output, in.vector(1), in.vector(2)};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Shape& shape = step.output().shape();
    const int64_t columns = shape[1] + 4 * variant.isa.lanes;  // For folding the lanes.
    return overlapped(row_cycles(variant.isa, shape[0], columns, kIsSoftmax ? 20 : 12),
                      traffic_cycles(variant.isa, step));
  }

  NormalizeJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : GridJob(variant, {Split(step.output().shape()[0], workload.tasks())}),
        p_(problem),
        columns_(step.output().shape()[1]),
        epsilon_(kIsSoftmax ? 0 : static_cast<float>(step.op.get<Norm>().epsilon)) {
    scratch_bytes_ = Kind == Op::kLogSoftmax ? bytes_of(columns_) : 0;
  }

  void compute(const Call& call, const Range& all_rows, const Range& /*columns*/) const override {
    for_each_block(all_rows, kMaxRows, 1, [&](const Range& rows) {
      RowTable<const float> x;
      RowTable<float> y;
      p_.input.point(call.operand<const float>(0), rows, x.data());
      p_.output.point(call.output(), rows, y.data());
      if (Kind == Op::kLogSoftmax) {
        for (int64_t i = 0; i < rows.count; ++i) log_softmax(x[i], y[i], call.scratch.at());
        return;
      }
      if (kIsSoftmax)
        return micro().softmax({rows.count, x.data(), nullptr, y.data(), columns_, 1});
      micro().layer_norm({rows.count, x.data(), y.data(), columns_, p_.scale.in(call),
                          p_.bias.in(call), epsilon_, Kind == Op::kLayerNorm});
    });
  }

 private:
  void log_softmax(const float* x, float* y, float* powers) const {
    const auto fold = [&](Fold kind, const float* row) {
      float result = 0;
      micro().reduce[static_cast<int>(kind)]({row, &result, 1, 0, columns_, 1, 1});
      return result;
    };
    const auto subtract = [&](const float* row, float value) {
      const float* repeated = &value;
      micro().binary[static_cast<int>(Binary::kSub)](
          {1, &row, &repeated, &y, columns_, false, true});
    };
    subtract(x, fold(Fold::kMax, x));
    micro().unary[static_cast<int>(Unary::kExp)]({1, &y, &powers, 0, columns_});
    subtract(y, std::log(fold(Fold::kSum, powers)));
  }

  Problem p_;
  int64_t columns_;
  float epsilon_;
};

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

void add_rows(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<NormalizeJob<Op::kSoftmax>>("softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Op::kLogSoftmax>>("log_softmax", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Op::kLayerNorm>>("layer_norm", {isa}));
  kernels.push_back(make_kernel<NormalizeJob<Op::kRmsNorm>>("rms_norm", {isa}));
  kernels.push_back(make_kernel<TopKJob>("top_k", {isa}));
}

}  // namespace edgewise::cpu
