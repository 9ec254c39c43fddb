// RNN, GRU and LSTM. A block of sequences goes through all steps, each a GEMM and a few passes
// over its gates. Threads share out the sequences.
#include "backends/cpu/parts/panels.h"
#include "base/interrupt.h"
#include "ops/recurrent.h"

namespace edgewise::cpu {
namespace {

using namespace recurrent;

constexpr int64_t kRowsAtOnce = 24;

/// Where something starts, for each sequence of a block.
using Table = InlineVector<float*, kRowsAtOnce>;

Table shifted(Table table, int64_t distance) {
  for (float*& row : table) row += distance;
  return table;
}

class RecurrenceJob final : public GridJob {
 public:
  struct Problem {
    Rows projected;
    Rows initial;
    Rows output;
    Vector lengths;
    std::optional<Vector> extra;
  };

  static bool computes(const Step& step) {
    const auto* cell = step.op.as<ops::Recurrent>();
    if (cell == nullptr || !has_elements(step) || step.output().type.dtype != DType::kFloat32 ||
        step.inputs[kWeights].space != Space::kWeights) {
      return false;
    }
    for (size_t i = 0; i < cell->activation_count(); ++i) {
      if (!Epilogue::of(cell->activations[i])) return false;
    }
    return true;
  }

  static std::vector<Candidate> propose(const Variant& variant, const Request& request) {
    Step step = request.step;
    step.inputs[kWeights] = packed_in_panels(variant, step.inputs[kWeights]);
    return {{step}};
  }

  static Problem read(StepReader& in) {
    in.expect_packing(kWeights, packed_in_panels(in.variant, in.step.inputs[kWeights]));
    Problem problem{in.input(kProjected, Rows::of), in.input(kInitial, Rows::of),
                    in.output(Rows::of), in.vector(kLengths)};
    if (in.step.inputs.size() > kExtra) problem.extra = in.vector(kExtra);
    return problem;
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& /*problem*/) {
    const Shape &w = step.inputs[kWeights].shape(), &y = step.output().shape();
    const double gate =
        gemm_cycles(variant, y[1], w[2], w[1]) + row_cycles(variant.isa, y[1], w[1], 24) + 100;
    return overlapped(static_cast<double>(y[0] * w[0]) * gate,
                      weight_cycles(variant.isa, step, step.inputs[kWeights].stored_bytes(), y[0]));
  }

  RecurrenceJob(const Variant& variant, const Step& step, const Problem& problem,
                const Workload& workload)
      : GridJob(variant),
        cell_(step.op.get<ops::Recurrent>()),
        p_(problem),
        steps_(step.output().shape()[0]),
        batch_(step.output().shape()[1]),
        hidden_(step.inputs[kWeights].shape()[2]),
        gemm_(variant, hidden_, {{0, hidden_}}) {
    grid_.rows = Split(batch_, std::min<int64_t>(workload.tasks(), workload.threads));
    for (size_t i = 0; i < cell_.activation_count(); ++i) {
      activations_[i] = *Epilogue::of(cell_.activations[i]);
    }
    if (cell_.clip) clip_ = Epilogue::of({Op::kClip, -*cell_.clip, *cell_.clip});
    scratch_bytes_ = bytes_of(std::min(kRowsAtOnce, grid_.rows.largest()) * pitch());
  }

  void compute(const Call& call, const Range& sequences, const Range& /*columns*/) const override {
    for_each_block(sequences, kRowsAtOnce, 1, [&](const Range& block) {
      const int32_t* lengths = p_.lengths.in<int32_t>(call) + block.first;
      for (int64_t i = 0; i < block.count; ++i) check_length(lengths[i], steps_);
      Table before(block.count, nullptr), after = before, projected = before;
      p_.initial.point(call.operand(kInitial), block, before.data());
      for (int64_t done = 0; done < steps_; ++done, before = after) {
        stop_if_interrupted(done);
        const int64_t step = cell_.reverse ? steps_ - 1 - done : done;
        const Range rows{step * batch_ + block.first, block.count};
        p_.projected.point(call.operand(kProjected), rows, projected.data());
        p_.output.point(call.output(), rows, after.data());
        Active active{call};
        for (int64_t i = 0; i < block.count; ++i) {
          if (step >= lengths[i]) {
            std::copy_n(before[i], cell_.parts() * hidden_, after[i]);
            continue;
          }
          active.projected.push_back(projected[i]);
          active.before.push_back(before[i]);
          active.after.push_back(after[i]);
          active.gates.push_back(call.scratch.at() + i * pitch());
        }
        if (!active.after.empty()) advance(active);
      }
    });
  }

 private:
  /// The sequences that have not ended, at one step.
  struct Active {
    const Call& call;
    Table projected, before, after, gates;
  };

  /// Each sequence has room for its gates, and for one more as a temporary.
  int64_t pitch() const { return (cell_.gates() + 1) * hidden_; }
  Table part(const Table& table, int64_t index) const { return shifted(table, index * hidden_); }

  /// A gate's weights times `state`, plus its projected input, or else plus `bias`.
  Table multiply(const Active& s, int64_t gate, const Table& state,
                 const float* bias = nullptr) const {
    const float* weights = s.call.operand(kWeights) + gate * gemm_.packed_floats();
    gemm_.run({.rows = std::ssize(state),
               .a = state.data(),
               .b = weights,
               .bias = bias,
               .addend = bias != nullptr ? nullptr : s.projected.data(),
               .c = s.gates.data(),
               .c_offset = gate * hidden_},
              {0, gemm_.panels()});
    return part(s.gates, gate);
  }

  void combine(Binary op, const Table& a, const Table& b, const Table& y) const {
    micro().binary[static_cast<int>(op)]({std::ssize(y), a.data(), b.data(), y.data(), hidden_});
  }
  void apply(const Epilogue& function, const Table& x, const Table& y) const {
    function.apply(micro(), x.data(), y.data(), std::ssize(y), 0, hidden_);
  }
  Table open(size_t activation, const Table& gate) const {
    if (clip_) apply(*clip_, gate, gate);
    apply(activations_[activation], gate, gate);
    return gate;
  }
  /// y = from + share * (to - from). It overwrites `spare`.
  void mix(const Table& from, const Table& to, const Table& share, const Table& spare,
           const Table& y) const {
    combine(Binary::kSub, to, from, spare);
    combine(Binary::kMul, spare, share, spare);
    combine(Binary::kAdd, spare, from, y);
  }

  void advance(const Active& s) const {
    if (cell_.kind == Op::kLSTM) return advance_lstm(s);
    if (cell_.kind == Op::kGRU) return advance_gru(s);
    const Table state = open(0, multiply(s, 0, s.before));
    for (size_t i = 0; i < state.size(); ++i) std::copy_n(state[i], hidden_, s.after[i]);
  }

  void advance_gru(const Active& s) const {
    const Table update = open(0, multiply(s, 0, s.before)),
                reset = open(0, multiply(s, 1, s.before));
    const Table remembered = part(s.after, 1), candidate = part(s.gates, 2);
    combine(Binary::kMul, reset, s.before, remembered);
    if (p_.extra) {
      combine(Binary::kMul, multiply(s, 2, s.before, p_.extra->in(s.call)), reset, candidate);
      combine(Binary::kAdd, candidate, part(s.projected, 2), candidate);
    } else {
      multiply(s, 2, remembered);
    }
    mix(open(1, candidate), s.before, update, part(s.gates, 3), s.after);
  }

  void advance_lstm(const Active& s) const {
    const Table old_cell = part(s.before, 1), cell = part(s.after, 1), spare = part(s.gates, 4);
    const auto peeping = [&](int64_t index, const Table& at) {
      const Table gate = multiply(s, index, s.before);
      if (p_.extra) {
        const Table holes(gate.size(), s.call.operand(kExtra) + p_.extra->offset + index * hidden_);
        combine(Binary::kMul, holes, at, spare);
        combine(Binary::kAdd, gate, spare, gate);
      }
      return open(0, gate);
    };
    const Table input = peeping(0, old_cell), candidate = open(1, multiply(s, 3, s.before));
    if (cell_.input_forget) {
      mix(old_cell, candidate, input, spare, cell);
    } else {
      combine(Binary::kMul, peeping(2, old_cell), old_cell, cell);
      combine(Binary::kMul, input, candidate, candidate);
      combine(Binary::kAdd, cell, candidate, cell);
    }
    const Table output = peeping(1, cell);
    apply(activations_[2], cell, s.after);
    combine(Binary::kMul, s.after, output, s.after);
  }

  ops::Recurrent cell_;
  Problem p_;
  int64_t steps_, batch_, hidden_;

  PanelGemm gemm_;
  std::array<Epilogue, 3> activations_;
  std::optional<Epilogue> clip_;
};

}  // namespace

void add_recurrence(Kernels& kernels, const Isa& isa) {
  // One sequence alone needs the widest panels to keep the multipliers busy.
  for (const int vectors : {2, kMaxTileVectors}) {
    const Variant variant{isa, vectors};
    kernels.push_back(make_kernel<RecurrenceJob>(
        fmt::format("recurrence_{}x{}", variant.tile_height(), variant.tile_width()), variant));
  }
}

}  // namespace edgewise::cpu
