// Quantize, Dequantize, tables, and arithmetic on quantized values.
#include "backends/cpu/parts/element_loops.h"
#include "backends/cpu/parts/epilogue.h"
#include "backends/cpu/parts/offers.h"
#include "ops/quantized.h"

namespace edgewise::cpu {
namespace {

/// The rows of one block, in the output and in each input.
struct Block {
  int64_t rows;
  int64_t columns;
  RowTable<void> y;
  std::array<RowTable<const void>, 2> x;
};

/// `Operation` says what it computes and what that costs, and is called for each Block.
template <typename Operation>
class BytewiseJob final : public Job {
 public:
  using Problem = ElementLoops;

  static bool computes(const Step& step) { return Operation::computes(step) && has_elements(step); }
  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    return in_offered_layouts(request, request.step.inputs.size());
  }
  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    return ElementLoops::of(step);
  }
  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    return problem.cycles(variant.isa, step, Operation::kOperations);
  }

  BytewiseJob(const Variant& variant, const Step& step, const Problem& problem,
              const Workload& workload)
      : blocks_(problem, workload),
        operation_(*variant.isa.integers, step, blocks_),
        output_size_(size_of(step.output().type.dtype)) {
    for (const Operand& input : step.inputs) input_sizes_.push_back(size_of(input.type.dtype));
  }

  int64_t tasks() const override { return blocks_.tasks(); }

  void run(const Call& call, int64_t task) const override {
    blocks_.for_each(task, [&](const Range& rows, const Range& columns) {
      Block block;
      block.rows = rows.count;
      block.columns = columns.count;
      blocks_.point(0, call.buffers.back(), output_size_, rows, columns, block.y.data());
      for (size_t i = 0; i < input_sizes_.size(); ++i) {
        blocks_.point(i + 1, call.buffers[i], input_sizes_[i], rows, columns, block.x[i].data());
      }
      operation_(block);
    });
  }

 private:
  ElementBlocks blocks_;
  Operation operation_;
  size_t output_size_;
  InlineVector<size_t, 2> input_sizes_;
};

template <bool Quantizes>
class Convert {
 public:
  static constexpr double kOperations = Quantizes ? 8 : 4;
  static bool computes(const Step& step) {
    // A Cast to float is a Dequantize with the default scale and zero point.
    const bool casts =
        !Quantizes && step.op == Op::kCast && step.output().type.dtype == DType::kFloat32;
    return (casts || step.op == (Quantizes ? Op::kQuantize : Op::kDequantize)) && stored_type(step);
  }

  Convert(const IntegerMicrokernels& micro, const Step& step, const ElementBlocks& /*blocks*/)
      : convert_(
            (Quantizes ? micro.quantize : micro.dequantize)[static_cast<int>(*stored_type(step))]),
        affine_(affine_of(step.op)) {}

  void operator()(const Block& b) const {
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
  static constexpr double kOperations = 3;
  static bool computes(const Step& step) { return step.op == Op::kLookup; }

  Lookup(const IntegerMicrokernels& micro, const Step& step, const ElementBlocks& /*blocks*/)
      : micro_(micro), table_(step.op.get<ops::Lookup>().table) {}

  void operator()(const Block& b) const {
    micro_.lookup({b.rows, b.columns, b.x[0].data(), b.y.data(), table_.data()});
  }

 private:
  const IntegerMicrokernels& micro_;
  ByteTable table_;
};

class Arithmetic {
 public:
  static constexpr double kOperations = 10;

  static bool computes(const Step& step) {
    if (!step.op.is(Op::kQAdd, Op::kQMul)) return false;
    const std::optional<Epilogue> epilogue = Epilogue::fused_in(step.op);
    return epilogue && !epilogue->has_pass() && step.op.get<ops::QBinary>().output.multiplier > 0;
  }

  Arithmetic(const IntegerMicrokernels& micro, const Step& step, const ElementBlocks& blocks)
      : compute_(step.op == Op::kQAdd ? micro.add : micro.multiply) {
    const auto& op = step.op.get<ops::QBinary>();
    const auto operand = [&](size_t i, const Affine& affine) {
      return ScaledRows{.is_float = step.inputs[i].type.dtype == DType::kFloat32,
                        .repeats = blocks.repeats(i + 1),
                        .scale = affine.scale,
                        .zero_point = affine.zero_point};
    };
    const OutputStage& output = op.output;
    args_ = {.a = operand(0, op.first),
             .b = operand(1, op.second),
             .clamp = Epilogue::fused_in(step.op)->clamp(),
             .gives_floats = output.to == DType::kFloat32,
             .multiplier = output.multiplier,
             .zero_point = output.zero_point};
  }

  void operator()(const Block& b) const {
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

void add_int8_elementwise(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<BytewiseJob<Convert<true>>>("quantize", {isa}));
  kernels.push_back(make_kernel<BytewiseJob<Convert<false>>>("dequantize", {isa}));
  kernels.push_back(make_kernel<BytewiseJob<Lookup>>("int8_lookup", {isa}));
  kernels.push_back(make_kernel<BytewiseJob<Arithmetic>>("int8_elementwise", {isa}));
}

}  // namespace edgewise::cpu
