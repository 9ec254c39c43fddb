// Elementwise primitives that have no microkernel, in plain loops over their own element types.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "base/pages.h"

namespace edgewise::cpu {
namespace {

/// Elements that are adjacent, or with a stride of 0 all the same one.
struct Stream {
  const void* data;
  int64_t stride;
};
using ScalarLoop = void (*)(const Stream* inputs, void* output, int64_t count);

/// The loop for a lambda whose parameters have the types of the inputs.
template <typename Function, typename Y, typename... X>
constexpr ScalarLoop loop_for(Y (Function::* /*call*/)(X...) const) {
  return [](const Stream* inputs, void* output, int64_t count) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      const std::array in = {inputs[I]...};
      for (int64_t i = 0; i < count; ++i) {
        static_cast<Y*>(output)[i] =
            Function()(static_cast<const X*>(in[I].data)[i * in[I].stride]...);
      }
    }
    (std::index_sequence_for<X...>{});
  };
}
template <typename Function>
constexpr ScalarLoop loop(Function /*function*/) {
  return loop_for(&Function::operator());
}

/// As base/dtype.h converts.
template <typename To, typename From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    if (std::abs(x) < 0x1p63F) return static_cast<To>(static_cast<int64_t>(x));
    return static_cast<To>(std::isnan(x) ? 0 : x > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<To>(x);
  }
}

template <typename X>
ScalarLoop cast_loop(DType to) {
  // clang-format off
  switch (to) {
    case DType::kFloat32: return loop([](X x) { return convert<float>(x); });
    case DType::kInt64:   return loop([](X x) { return convert<int64_t>(x); });
    case DType::kInt32:   return loop([](X x) { return convert<int32_t>(x); });
    case DType::kUint8:   return loop([](X x) { return convert<uint8_t>(x); });
    case DType::kBool:    return loop([](X x) { return convert<bool>(x); });
    default:              return nullptr;
  }
  // clang-format on
}

/// What all types have.
template <typename T>
ScalarLoop common_loop(const Op& op, DType to) {
  if (op == Op::kCast) return cast_loop<T>(to);
  if (op == Op::kWhere) return loop([](uint8_t first, T a, T b) { return first != 0 ? a : b; });
  if (op == Op::kEqual) return loop([](T a, T b) { return a == b; });
  if (op == Op::kLess) return loop([](T a, T b) { return a < b; });
  if (op == Op::kLessOrEqual) return loop([](T a, T b) { return a <= b; });
  return nullptr;
}

template <typename T>
ScalarLoop integer_loop(const Op& op, DType to) {
  using Wrapping = std::make_unsigned_t<T>;
  if (op == Op::kMax) return loop([](T a, T b) { return std::max(a, b); });
  if (op == Op::kMin) return loop([](T a, T b) { return std::min(a, b); });
  if (to == DType::kBool) return common_loop<T>(op, to);
  if (op == Op::kAdd) return loop([](Wrapping a, Wrapping b) -> Wrapping { return a + b; });
  if (op == Op::kSub) return loop([](Wrapping a, Wrapping b) -> Wrapping { return a - b; });
  if (op == Op::kMul) return loop([](Wrapping a, Wrapping b) -> Wrapping { return a * b; });
  return common_loop<T>(op, to);
}

ScalarLoop float_loop(const Op& op, DType to) {
  if (op == Op::kCeil) return loop([](float x) { return std::ceil(x); });
  if (op == Op::kCos) return loop([](float x) { return std::cos(x); });
  if (op == Op::kFloor) return loop([](float x) { return std::floor(x); });
  if (op == Op::kPow) return loop([](float a, float b) { return std::pow(a, b); });
  if (op == Op::kRound) return loop([](float x) { return std::rint(x); });
  if (op == Op::kSin) return loop([](float x) { return std::sin(x); });
  if (op == Op::kCast && to == DType::kFloat16)
    return loop([](float x) { return float16_bits(x); });
  return common_loop<float>(op, to);
}

/// Null if there is none.
ScalarLoop loop_of(const Step& step) {
  if (step.inputs.empty() || step.op.activation()) return nullptr;
  const DType to = step.output().type.dtype;
  switch (step.inputs.back().type.dtype) {
    case DType::kFloat32:
      return float_loop(step.op, to);
    case DType::kFloat16:
      if (step.op != Op::kCast || to != DType::kFloat32) return nullptr;
      return loop([](uint16_t x) { return float16_value(x); });
    case DType::kInt64:
      return integer_loop<int64_t>(step.op, to);
    case DType::kInt32:
      return integer_loop<int32_t>(step.op, to);
    case DType::kUint8:
    case DType::kBool:
      return integer_loop<uint8_t>(step.op, to);
    default:
      return nullptr;
  }
}

class ScalarJob final : public GridJob {
 public:
  /// The stride of each input's Stream.
  using Problem = InlineVector<int64_t, 3>;

  static bool computes(const Step& step) { return loop_of(step) != nullptr && has_elements(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_place_candidates(request, request.step.inputs.size());
  }

  /// All operands have one dense layout, but for inputs that are one element.
  static Problem read(StepReader& in) {
    const Layout& output = in.step.output().layout;
    in.expect(output.shifted(-output.offset()).is_permutation());
    Problem strides;
    for (const Operand& input : in.step.inputs) {
      const bool is_one = input.layout.end_position() == input.layout.first_position() + 1;
      in.expect(!input.packed_shape && (is_one || input.layout.modes() == output.modes()));
      strides.push_back(is_one ? 0 : 1);
    }
    return strides;
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    const bool is_slow = step.op.is(Op::kCos, Op::kPow, Op::kSin);
    return static_cast<double>(step.output().type.count()) * (is_slow ? 20 : 3);
  }

  ScalarJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant, {Split(step.output().type.count(), workload.tasks())}),
        loop_(loop_of(step)),
        strides_(problem) {
    for (size_t i = 0; i < step.operand_count(); ++i) {
      offsets_.push_back(step.operand(i).layout.offset());
      sizes_.push_back(static_cast<int64_t>(size_of(step.operand(i).type.dtype)));
    }
  }

  void compute(const Call& call, const Range& part, const Range& /*columns*/) const override {
    const auto address = [&](size_t i, int64_t element) {
      return call.buffers[i] + (offsets_[i] + element) * sizes_[i];
    };
    std::array<Stream, 3> inputs;
    for (size_t i = 0; i < strides_.size(); ++i) {
      inputs[i] = {address(i, part.first * strides_[i]), strides_[i]};
    }
    loop_(inputs.data(), address(strides_.size(), part.first), part.count);
  }

 private:
  ScalarLoop loop_;
  Problem strides_;
  Dims offsets_, sizes_;  ///< Of each operand, and of its elements.
};

/// For the usual case, in which all elements have one grid.
class QuantizeOnGridJob final : public GridJob {
 public:
  using Problem = ScalarJob::Problem;

  static bool computes(const Step& step) {
    return step.op == Op::kQuantizeOnGrid && has_elements(step);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates;
    for (Step& step : request.in_offered_layouts(1)) {
      for (Operand& each : std::span(step.inputs).subspan(1)) {
        each.layout = Layout::broadcast({}, each.shape());
      }
      candidates.push_back({std::move(step)});
    }
    return candidates;
  }

  static Problem read(StepReader& in) {
    const Problem strides = ScalarJob::read(in);
    in.expect((strides[0] == 1 || in.step.output().type.count() == 1) && strides[1] == 0 &&
              strides[2] == 0);
    return strides;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    return overlapped(row_cycles(variant.isa, 1, step.output().type.count(), 8),
                      traffic_cycles(variant.isa, step));
  }

  QuantizeOnGridJob(const Variant& variant, const Step& step, const Problem& /*problem*/,
                    const Workload& workload)
      : GridJob(variant, {Split(step.output().type.count(), workload.tasks(), kAlignment)}) {
    for (size_t i = 0; i < offsets_.size(); ++i) offsets_[i] = step.operand(i).layout.offset();
  }

  void compute(const Call& call, const Range& part, const Range& /*columns*/) const override {
    const void* x = call.operand(0) + offsets_[0] + part.first;
    void* y = call.output<uint8_t>() + offsets_[3] + part.first;
    integers().quantize[static_cast<int>(Stored::kUint8)]({1, part.count, &x, &y,
                                                           call.operand(1)[offsets_[1]],
                                                           call.operand<uint8_t>(2)[offsets_[2]]});
  }

 private:
  std::array<int64_t, 4> offsets_;
};

}  // namespace

void add_scalar(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<QuantizeOnGridJob>("quantize_on_grid", {isa}));
  kernels.push_back(make_kernel<ScalarJob>("scalar", {isa}));
}

}  // namespace edgewise::cpu
