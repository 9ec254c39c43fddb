// MatMul and attention, which multiply two computed matrices.
#include "ops/matmul.h"

#include "backends/cpu/parts/panels.h"

namespace edgewise::cpu {
namespace {

using namespace attention;

/// Each panel of the right matrix is packed when it is needed.
class MatMulJob final : public GridJob {
 public:
  struct Problem {
    Rows a;
    Matrices b;
    Rows output;
  };

  static bool computes(const Step& step) { return step.op == Op::kMatMul && is_plain_float(step); }

  static Problem read(StepReader& in) {
    return {in.input(0, Rows::of), in.input(1, Matrices::of), in.output(Rows::of)};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Shape &a = step.inputs[0].shape(), &y = step.output().shape();
    const double each =
        gemm_cycles(variant, a[1], a[2], y[2]) + pack_cycles(variant, a[2], y[2], problem.b);
    return overlapped(static_cast<double>(a[0]) * each, traffic_cycles(variant.isa, step));
  }

  MatMulJob(const Variant& variant, const Step& step, const Problem& problem,
            const Workload& workload)
      : GridJob(variant),
        p_(problem),
        height_(step.output().shape()[1]),
        gemm_(variant, step.output().shape()[2], {{0, step.inputs[0].shape()[2]}}) {
    // The panels of all items, by the rows of one.
    grid_ = Grid::by_rows(p_.b.starts.count() * gemm_.panels(), height_, workload.tasks(),
                          variant.tile_height());
    scratch_bytes_ = bytes_of(gemm_.panel_floats());
  }

  void compute(const Call& call, const Range& panels, const Range& rows) const override {
    auto* packed = call.scratch.at();
    for (int64_t i = panels.first; i < panels.end(); ++i) {
      const int64_t item = i / gemm_.panels(), panel = i % gemm_.panels();
      gemm_.pack(packed, panel, call.operand(1) + p_.b.starts.at(item), p_.b);
      for_each_block({item * height_ + rows.first, rows.count}, kMaxRows, 1, [&](Range block) {
        RowTable<const float> a;
        RowTable<float> c;
        p_.a.point(call.operand<const float>(0), block, a.data());
        p_.output.point(call.output(), block, c.data());
        gemm_.run({.rows = block.count,
                   .a = a.data(),
                   .b = packed,
                   .c = c.data(),
                   .c_offset = gemm_.columns_of(panel).first},
                  panel);
      });
    }
  }

 private:
  Problem p_;
  int64_t height_;
  PanelGemm gemm_;
};

/// Attention in one pass. The keys and values of a head are packed into scratch; the scores of a
/// block of queries are computed, normalised and used up without leaving the cache.
class AttentionJob final : public GridJob {
 public:
  struct Problem {
    Rows queries;
    Matrices keys;  ///< Transposed.
    Matrices values;
    std::optional<Rows> mask;
    Rows output;
  };

  static bool computes(const Step& step) {
    return step.op == Op::kAttention && is_plain_float(step);
  }

  /// The output follows the order of the queries, so that interleaved heads come out interleaved.
  static std::vector<Candidate> propose(const Variant& /*variant*/, const Request& request) {
    std::vector<Candidate> candidates = {{request.step}};
    const int64_t width = request.step.output().shape()[2];
    for (const Layout& offer : request.offers[kQueries]) {
      const std::optional<Rows> rows = Rows::of({request.step.inputs[kQueries].type, offer});
      if (!rows || offer.is_identity()) continue;
      Modes modes = rows->starts.compacted().modes();
      for (Mode& mode : modes) mode.stride *= width;
      modes.push_back({width, 1});
      candidates.push_back({request.step});
      candidates.back().step.outputs[0].layout = Layout(modes);
    }
    return candidates;
  }

  static Problem read(StepReader& in) {
    return {in.input(kQueries, Rows::of), in.input(kKeys, Matrices::of).transposed(),
            in.input(kValues, Matrices::of), in.optional_input(kMask, Rows::of),
            in.output(Rows::of)};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Shape &q = step.inputs[kQueries].shape(), &v = step.inputs[kValues].shape();
    const double each = gemm_cycles(variant, q[1], q[2], v[1]) +
                        gemm_cycles(variant, q[1], v[1], v[2]) +
                        pack_cycles(variant, q[2], v[1], problem.keys) +
                        pack_cycles(variant, v[1], v[2], problem.values) +
                        row_cycles(variant.isa, q[1], v[1] + 4 * variant.isa.lanes, 20);
    return overlapped(static_cast<double>(q[0]) * each, traffic_cycles(variant.isa, step));
  }

  AttentionJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : GridJob(variant),
        p_(problem),
        queries_(step.output().shape()[1]),
        keys_(step.inputs[kKeys].shape()[1]),
        op_(step.op.get<ops::Attention>()),
        hiding_(op_.hiding()),
        score_pitch_(round_up(keys_, variant.isa.lanes)),
        scoring_(variant, keys_, {{0, step.inputs[kKeys].shape()[2]}}),
        mixing_(variant, step.output().shape()[2], {{0, keys_}}) {
    grid_ = Grid::by_rows(step.output().shape()[0], queries_, workload.fine_tasks(), kBlockRows);
    scratch_bytes_ =
        bytes_of(scoring_.packed_floats() + mixing_.packed_floats() + kBlockRows * score_pitch_);
  }

  void compute(const Call& call, const Range& items, const Range& rows) const override {
    auto* keys = call.scratch.at();
    float* values = keys + scoring_.packed_floats();
    std::array<float*, kBlockRows> scores;
    for (int64_t i = 0; i < kBlockRows; ++i) {
      scores[i] = values + mixing_.packed_floats() + i * score_pitch_;
    }
    for (int64_t item = items.first; item < items.end(); ++item) {
      if (call.scratch.lacks(Scratch::kInputs, item)) {
        pack(scoring_, keys, call.operand(kKeys), p_.keys, item);
        pack(mixing_, values, call.operand(kValues), p_.values, item);
      }
      const Range all{item * queries_ + rows.first, rows.count};
      for_each_block(all, kBlockRows, variant_.tile_height(), [&](const Range& block) {
        std::array<const float*, kBlockRows> queries, masks;
        std::array<float*, kBlockRows> outputs;
        p_.queries.point(call.operand<const float>(kQueries), block, queries.data());
        if (p_.mask) p_.mask->point(call.operand<const float>(kMask), block, masks.data());
        p_.output.point(call.output(), block, outputs.data());

        multiply(scoring_, block.count, queries.data(), keys, scores.data());
        micro().softmax({block.count, scores.data(), p_.mask ? masks.data() : nullptr,
                         scores.data(), keys_, static_cast<float>(op_.scale),
                         hiding_ ? &hiding_->fill : nullptr, hiding_ ? hiding_->cutoff : 0});
        for (int64_t i = 0; i < block.count && (op_.zero_nan || (op_.zero_blind && p_.mask)); ++i) {
          if (std::isnan(*scores[i]) && (op_.zero_nan || hides_all(masks[i]))) {
            std::fill_n(scores[i], keys_, 0.0F);
          }
        }
        multiply(mixing_, block.count, scores.data(), values, outputs.data());
      });
    }
  }

 private:
  static constexpr int64_t kBlockRows = 48;

  bool hides_all(const float* mask) const {
    return std::all_of(mask, mask + keys_, [](float added) { return added == -INFINITY; });
  }

  static void pack(const PanelGemm& gemm, float* packed, const float* data,
                   const Matrices& matrices, int64_t item) {
    for (int64_t panel = 0; panel < gemm.panels(); ++panel) {
      gemm.pack(packed + panel * gemm.panel_floats(), panel, data + matrices.starts.at(item),
                matrices);
    }
  }

  static void multiply(const PanelGemm& gemm, int64_t rows, const float* const* a,
                       const float* packed, float* const* c) {
    gemm.run({.rows = rows, .a = a, .b = packed, .c = c}, {0, gemm.panels()});
  }

  Problem p_;
  int64_t queries_, keys_;
  ops::Attention op_;
  std::optional<Hiding> hiding_;
  int64_t score_pitch_;
  PanelGemm scoring_;
  PanelGemm mixing_;
};

}  // namespace

void add_matmul(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<MatMulJob>(kernels, "matmul", {isa});
  add_tiled_kernels<AttentionJob>(kernels, "attention", {isa});
}

}  // namespace edgewise::cpu
