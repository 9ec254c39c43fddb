// Activations, arithmetic, Quantize, Dequantize and tables, in any layout. Broadcasts are read in
// place.
#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/epilogue.h"
#include "ops/quantized.h"

namespace edgewise::cpu {
namespace {

/// Rows of adjacent elements that stay in the first-level cache, in the output and in each input.
template <typename T>
struct ElementBlock {
  int64_t rows;
  int64_t columns;
  RowTable<T> y;
  std::array<RowTable<const T>, 2> x;
};

/// `Operation` says what it computes and what that costs for each vector, and is called for each
/// ElementBlock. Its Element is void if the types of the operands differ.
template <typename Operation>
class ElementwiseJob final : public GridJob {
 public:
  /// Operand 0 of the loops is the output. One of two inputs may repeat along a row.
  struct Problem {
    LoopNest rows;
    Loop columns;
  };

  static bool computes(const Step& step) { return Operation::computes(step) && has_elements(step); }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_place_candidates(request, request.step.inputs.size());
  }

  static Problem read(StepReader& in) {
    InlineVector<Layout, kMaxLoopOperands> layouts = {in.step.output().layout};
    for (const Operand& input : in.step.inputs) {
      in.expect(!input.packed_shape);
      layouts.push_back(input.layout);
    }
    if (!in.suits) return {};
    LoopNest rows = in.need(LoopNest::over(layouts));
    const Loop columns = rows.take_innermost();
    for (size_t i = 0; i < layouts.size() && columns.extent > 1; ++i) {
      const bool may_repeat = i > 0 && in.step.inputs.size() == 2;
      in.expect(columns.strides[i] == 1 || (may_repeat && columns.strides[i] == 0));
    }
    return {rows, columns};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& p) {
    const Isa& isa = variant.isa;
    return overlapped(row_cycles(isa, p.rows.count(), p.columns.extent + 2 * isa.lanes,
                                 Operation::operations(step)),
                      traffic_cycles(isa, step));
  }

  ElementwiseJob(const Variant& variant, const Step& step, const Problem& p,
                 const Workload& workload)
      : GridJob(variant, Grid::by_rows(p.rows.count(), p.columns.extent, workload.tasks(), kGrain)),
        operation_(variant.isa, step, p.columns) {
    for (size_t i = 0; i <= step.inputs.size(); ++i) {
      const DType dtype = (i == 0 ? step.output() : step.inputs[i - 1]).type.dtype;
      operands_.push_back(
          {Rows::of_loops(p.rows, i), p.columns.strides[i], static_cast<int64_t>(size_of(dtype))});
    }
  }

  void compute(const Call& call, const Range& all_rows, const Range& all_columns) const override {
    const int64_t height = std::clamp<int64_t>(kBlockElements / all_columns.count, 1, kMaxRows);
    for_each_block(all_rows, height, 1, [&](const Range& rows) {
      for_each_block(all_columns, kBlockElements, kGrain, [&](const Range& columns) {
        const auto point = [&](const Strided& operand, std::byte* buffer, auto& table) {
          operand.rows.point_at(buffer + columns.first * operand.stride * operand.size,
                                operand.size, rows, table.data());
        };
        ElementBlock<typename Operation::Element> block;
        block.rows = rows.count;
        block.columns = columns.count;
        point(operands_[0], call.buffers.back(), block.y);
        for (size_t i = 1; i < operands_.size(); ++i)
          point(operands_[i], call.buffers[i - 1], block.x[i - 1]);
        operation_(block);
      });
    });
  }

 private:
  static constexpr int64_t kBlockElements = 4096;
  static constexpr int64_t kGrain = 64;

  struct Strided {
    Rows rows;
    int64_t stride;  ///< Along a row.
    int64_t size;    ///< Of an element.
  };

  Operation operation_;
  std::vector<Strided> operands_;
};

/// An activation, or a binary operator and its fused activation.
class FloatArithmetic {
 public:
  using Element = float;
  static double operations(const Step& step) { return 2 + activation_of(step.op)->operations(); }
  static bool computes(const Step& step) {
    return (binary_of(step.op) || step.op.as<Activation>()) && is_plain_float(step) &&
           activation_of(step.op);
  }

  FloatArithmetic(const Isa& isa, const Step& step, const Loop& columns)
      : micro_(*isa.micro),
        binary_(binary_of(step.op)),
        activation_(*activation_of(step.op)),
        strides_(columns.strides) {}

  void operator()(const ElementBlock<float>& b) const {
    if (!binary_) return activation_.apply(micro_, b.x[0].data(), b.y.data(), b.rows, 0, b.columns);
    micro_.binary[static_cast<int>(*binary_)]({b.rows, b.x[0].data(), b.x[1].data(), b.y.data(),
                                               b.columns, strides_[1] == 0, strides_[2] == 0,
                                               activation_.clamp()});
    activation_.finish(micro_, b.y.data(), b.rows, 0, b.columns);
  }

 private:
  static std::optional<Binary> binary_of(const Op& op) {
    constexpr std::array<OpKind, static_cast<int>(Binary::kCount)> kKinds = {
        Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMax, Op::kMin, Op::kPRelu};
    const auto* kind = std::ranges::find(kKinds, op.kind());
    if (kind == kKinds.end()) return std::nullopt;
    return static_cast<Binary>(kind - kKinds.begin());
  }

  static std::optional<Epilogue> activation_of(const Op& op) {
    return Epilogue::of(binary_of(op) ? op.activation() : op.get<Activation>());
  }

  const Microkernels& micro_;
  std::optional<Binary> binary_;
  Epilogue activation_;
  Positions strides_;
};

template <bool Quantizes>
class Convert {
 public:
  using Element = void;
  static double operations(const Step& /*step*/) { return Quantizes ? 8 : 4; }
  static bool computes(const Step& step) {
    // A Cast to float is a Dequantize with the default scale and zero point.
    const bool casts =
        !Quantizes && step.op == Op::kCast && step.output().type.dtype == DType::kFloat32;
    return (casts || step.op == (Quantizes ? Op::kQuantize : Op::kDequantize)) && stored_type(step);
  }

  Convert(const Isa& isa, const Step& step, const Loop& /*columns*/)
      : convert_((Quantizes ? isa.integers->quantize
                            : isa.integers->dequantize)[static_cast<int>(*stored_type(step))]),
        affine_(affine_of(step.op)) {}

  void operator()(const ElementBlock<void>& b) const {
    convert_({b.rows, b.columns, b.x[0].data(), b.y.data(), affine_.scale, affine_.zero_point});
  }

 private:
  static Affine affine_of(const Op& op) {
    if (op == Op::kCast) return {};
    return Quantizes ? op.get<ops::Quantize>().affine : op.get<ops::Dequantize>().affine;
  }

  static std::optional<Stored> stored_type(const Step& step) {
    const DType dtype = (Quantizes ? step.output() : step.inputs[0]).type.dtype;
    if (dtype == DType::kUint8) return Stored::kUint8;
    if (dtype == DType::kUint16) return Stored::kUint16;
    if (dtype == DType::kInt16) return Stored::kInt16;
    return std::nullopt;
  }

  Microkernel<ConvertArgs> convert_;
  Affine affine_;
};

class Lookup {
 public:
  using Element = void;
  static double operations(const Step& /*step*/) { return 3; }
  static bool computes(const Step& step) { return step.op == Op::kLookup; }

  Lookup(const Isa& isa, const Step& step, const Loop& /*columns*/)
      : lookup_(isa.integers->lookup), table_(step.op.get<ops::Lookup>().table) {}

  void operator()(const ElementBlock<void>& b) const {
    lookup_({b.rows, b.columns, b.x[0].data(), b.y.data(), table_.data()});
  }

 private:
  Microkernel<LookupArgs> lookup_;
  ByteTable table_;
};

class QuantizedArithmetic {
 public:
  using Element = void;
  static double operations(const Step& /*step*/) { return 10; }

  static bool computes(const Step& step) {
    if (!step.op.is(Op::kQAdd, Op::kQMul)) return false;
    const std::optional<Epilogue> epilogue = Epilogue::fused_in(step.op);
    return epilogue && !epilogue->has_pass() && step.op.get<ops::QBinary>().output.multiplier > 0;
  }

  QuantizedArithmetic(const Isa& isa, const Step& step, const Loop& columns)
      : compute_(step.op == Op::kQAdd ? isa.integers->add : isa.integers->multiply) {
    const auto& op = step.op.get<ops::QBinary>();
    const auto operand = [&](size_t i, const Affine& affine) {
      return ScaledRows{.is_float = step.inputs[i].type.dtype == DType::kFloat32,
                        .repeats = columns.strides[i + 1] == 0,
                        .scale = affine.scale,
                        .zero_point = affine.zero_point};
    };
    args_ = {.a = operand(0, op.first),
             .b = operand(1, op.second),
             .clamp = Epilogue::fused_in(step.op)->clamp(),
             .gives_floats = op.output.to == DType::kFloat32,
             .multiplier = op.output.multiplier,
             .zero_point = op.output.zero_point};
  }

  void operator()(const ElementBlock<void>& b) const {
    ScaledBinaryArgs args = args_;
    args.rows = b.rows;
    args.columns = b.columns;
    args.a.rows = b.x[0].data();
    args.b.rows = b.x[1].data();
    args.y = b.y.data();
    compute_(args);
  }

 private:
  Microkernel<ScaledBinaryArgs> compute_;
  ScaledBinaryArgs args_{};
};

}  // namespace

void add_elementwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<ElementwiseJob<FloatArithmetic>>("elementwise", {isa}));
  kernels.push_back(make_kernel<ElementwiseJob<Convert<true>>>("quantize", {isa}));
  kernels.push_back(make_kernel<ElementwiseJob<Convert<false>>>("dequantize", {isa}));
  kernels.push_back(make_kernel<ElementwiseJob<Lookup>>("int8_lookup", {isa}));
  kernels.push_back(make_kernel<ElementwiseJob<QuantizedArithmetic>>("int8_elementwise", {isa}));
}

}  // namespace edgewise::cpu
