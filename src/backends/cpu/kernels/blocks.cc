// Linear layers on block weights, and embeddings.
#include "ops/blocks.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/parts/epilogue.h"
#include "base/float16.h"

namespace edgewise::cpu {
namespace {

static_assert(InputBlock::kSize == blocks::kSize);

/// Input `i` of a BlockLinear, packed; see kBlockPanel.
Operand in_block_panels(const Step& step, size_t i) {
  Operand operand = step.inputs[i];
  Shape padded = operand.shape();
  padded[0] = round_up(padded[0], kBlockPanel);
  const int64_t run = i == blocks::kCodes ? 4 : 1, length = element_count(padded.from(1));
  operand.packed_shape = padded;
  operand.layout =
      Layout::ordered({padded[0] / kBlockPanel, kBlockPanel, length / run, run}, {0, 2, 1, 3});
  return operand;
}

class BlockLinearJob final : public GridJob {
 public:
  struct Problem {
    Rows input, output;
    std::optional<Rows> residual;
    Epilogue epilogue;
  };

  static bool computes(const Step& step) {
    const auto* op = step.op.as<ops::BlockLinear>();
    const auto is_weights = [](const Operand& each) { return each.space == Space::kWeights; };
    return op != nullptr && has_elements(step) &&
           std::ranges::all_of(std::span(step.inputs).subspan(blocks::kCodes, kPacked),
                               is_weights) &&
           (!op->gated || step.output().shape()[1] % kBlockPanel == 0);
  }

  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    Step step = request.step;
    for (size_t i = 1; i <= kPacked; ++i) step.inputs[i] = in_block_panels(step, i);
    return {{step, step.inputs.size() > blocks::kResidual ? std::vector{blocks::kResidual}
                                                          : std::vector<size_t>()}};
  }

  static Problem read(StepReader& in) {
    for (size_t i = 1; i <= kPacked; ++i) in.expect_packing(i, in_block_panels(in.step, i));
    return {in.input(0, Rows::of), in.output(Rows::of),
            in.optional_input(blocks::kResidual, Rows::of),
            in.need(Epilogue::fused_in(in.step.op))};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const int64_t bytes = step.inputs[blocks::kCodes].type.count();
    const int64_t rows = step.output().shape()[0];
    const double macs_per_cycle = (variant.isa.dot_form.group > 2 ? 8.0 : 5.0) * variant.isa.lanes;
    const auto macs = static_cast<double>(step.op.macs(step.input_types()));
    return overlapped(macs / macs_per_cycle,
                      weight_cycles(variant.isa, step, bytes, ceil_div(rows, kMostRows)));
  }

  BlockLinearJob(const Variant& variant, const Step& step, const Problem& problem,
                 const Workload& workload)
      : GridJob(variant),
        op_(step.op.get<ops::BlockLinear>()),
        blocks_(step.inputs[blocks::kScales].shape()[1]),
        width_(step.output().shape()[1]),
        p_(problem) {
    // Threads that share rows must each round them, so they get rows of their own if there are
    // enough.
    const int64_t rows = step.output().shape()[0], least = ceil_div(rows, kMostRows);
    grid_.rows = Split(
        rows, rows >= int64_t{24} * workload.threads ? round_up(least, workload.threads) : least,
        8);
    grid_.columns = Split(width_, ceil_div(workload.fine_tasks(), grid_.rows.parts()), kBlockPanel);
    scratch_bytes_ = bytes_of<InputBlock>(grid_.rows.largest() * blocks_);
  }

  void compute(const Call& call, const Range& rows, const Range& columns) const override {
    const int form = op_.bits == 4 ? 0 : 1;
    auto* inputs = call.scratch.at<InputBlock>();
    if (call.scratch.lacks(Scratch::kInputs, rows.first)) {
      for (int64_t i = 0; i < rows.count; ++i) {
        isa().dots->round_blocks[form](
            inputs + i * blocks_, call.operand(0) + p_.input.starts.at(rows.first + i), blocks_);
      }
    }
    std::array<float*, kMostRows> y;
    std::array<const float*, kMostRows> residuals;
    p_.output.point(call.output(), rows, y.data());
    if (p_.residual)
      p_.residual->point(call.operand<const float>(blocks::kResidual), rows, residuals.data());

    // Results are finished while they are in the cache.
    for_each_block(columns, kMostResults / rows.count, kBlockPanel, [&](const Range& part) {
      const auto multiply = [&](int64_t first, const float* const* other, bool multiplies) {
        isa().dots->block_gemm[form](
            {rows.count, inputs, blocks_,
             call.operand<uint8_t>(blocks::kCodes) + first * blocks_ * blocks::kSize * op_.bits / 8,
             call.operand<uint16_t>(blocks::kScales) + first * blocks_,
             call.operand(blocks::kFactors) + first, call.operand(blocks::kBias) + first, other,
             multiplies, y.data(), part.first, part.count});
      };
      multiply(part.first, p_.residual ? residuals.data() : nullptr, false);
      if (op_.activation)
        p_.epilogue.apply(micro(), y.data(), y.data(), rows.count, part.first, part.count);
      if (op_.gated) multiply(width_ + part.first, y.data(), true);
    });
  }

 private:
  /// The inputs from the codes to the bias.
  static constexpr size_t kPacked = 4;
  static constexpr int64_t kMostRows = 64, kMostResults = 16384;

  ops::BlockLinear op_;
  int64_t blocks_, width_;
  Problem p_;
};

class EmbeddingJob final : public GridJob {
 public:
  struct Problem {
    Vector indices;
    /// Of each operand of the matrix.
    std::array<Layout::Rows, 3> parts;
    Rows output;
  };

  static bool computes(const Step& step) { return step.op == Op::kEmbedding && has_elements(step); }

  static Problem read(StepReader& in) {
    Problem problem{in.vector(0), {}, in.output(Rows::of)};
    for (size_t i = 1; i < in.step.inputs.size(); ++i) {
      const Operand& part = in.step.inputs[i];
      in.expect(std::ranges::equal(part.shape(), part.stored_shape(), std::less_equal<>()));
      if (!in.suits) break;
      problem.parts[i - 1] =
          in.need(part.layout.rows(i == blocks::kFactors ? Size(1) : part.stored_shape().back()));
    }
    return problem;
  }

  static double cycles(const Variant& /*variant*/, const Step& step, const Problem& /*problem*/) {
    return 10 * static_cast<double>(step.output().type.count());
  }

  EmbeddingJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : GridJob(variant, {Split(step.output().shape()[0], workload.tasks())}),
        bits_(step.op.get<ops::Embedding>().bits),
        rows_(step.inputs[1].shape()[bits_ == 32 ? 1 : 0]),
        depth_(step.output().shape()[1]),
        places_(step.inputs[1].shape().back()),
        p_(problem) {
    for (int64_t i = 0; i < std::ssize(places_); ++i) places_[i] = p_.parts[0].within.at(i);
  }

  void compute(const Call& call, const Range& part, const Range& /*columns*/) const override {
    for (int64_t i = part.first; i < part.end(); ++i) {
      const int64_t row = ops::Embedding::checked_row(p_.indices.in<int64_t>(call)[i], rows_);
      float* y = call.output() + p_.output.starts.at(i);
      if (bits_ != 32) {
        dequantize(call, row, y);
        continue;
      }
      const float* weights = call.operand(1) + p_.parts[0].starts.at(row);
      for (int64_t k = 0; k < depth_; ++k) y[k] = weights[places_[k]];
    }
  }

 private:
  void dequantize(const Call& call, int64_t row, float* y) const {
    const uint8_t* codes = call.operand<uint8_t>(blocks::kCodes) + p_.parts[0].starts.at(row);
    const uint16_t* scales = call.operand<uint16_t>(blocks::kScales) + p_.parts[1].starts.at(row);
    const float factor = call.operand(blocks::kFactors)[p_.parts[2].starts.at(row)];
    for (int64_t first = 0; first < depth_; first += blocks::kSize) {
      const float scale =
          float16_value(scales[p_.parts[1].within.at(first / blocks::kSize)]) * factor;
      for (int64_t k = first; k < first + blocks::kSize; ++k) {
        const int code =
            bits_ == 8 ? codes[places_[k]] - 128 : (codes[places_[k / 2]] >> (k % 2 * 4) & 15) - 8;
        y[k] = static_cast<float>(code) * scale;
      }
    }
  }

  int64_t bits_, rows_, depth_;
  std::vector<int64_t> places_;  ///< Of the weights or the codes within a row.
  Problem p_;
};

}  // namespace

void add_blocks(Kernels& kernels, const Isa& isa) {
  kernels.push_back(make_kernel<BlockLinearJob>("block_linear", {isa}));
  kernels.push_back(make_kernel<EmbeddingJob>("embedding", {isa}));
}

}  // namespace edgewise::cpu
