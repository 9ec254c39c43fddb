// Attention in one pass. The keys and values of a head are packed into scratch; the scores of a
// block of queries are computed, normalised and used up without leaving the cache.
#include <cmath>

#include "backends/cpu/parts/cost.h"
#include "backends/cpu/parts/panels.h"
#include "ops/matmul.h"

namespace edgewise::cpu {
namespace {

using namespace attention;

constexpr int64_t kBlockRows = 48;

struct Sizes {
  explicit Sizes(const Step& step)
      : batch(step.output().shape()[0]),
        queries(step.output().shape()[1]),
        keys(step.inputs[kKeys].shape()[1]),
        depth(step.inputs[kKeys].shape()[2]),
        width(step.output().shape()[2]) {}

  int64_t batch, queries, keys, depth, width;
};

class AttentionJob final : public Job {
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
    const Sizes sizes(request.step);
    for (const Layout& offer : request.offers[kQueries]) {
      const std::optional<Rows> rows = Rows::of({request.step.inputs[kQueries].type, offer});
      if (!rows || offer.is_identity()) continue;
      Modes modes = rows->starts.compacted().modes();
      for (Mode& mode : modes) mode.stride *= sizes.width;
      modes.push_back({sizes.width, 1});
      candidates.push_back({request.step});
      candidates.back().step.outputs[0].layout = Layout(modes);
    }
    return candidates;
  }

  static std::optional<Problem> read(const Variant& /*variant*/, const Step& step) {
    const bool masked = step.inputs.size() > kMask;
    const std::optional<Rows> queries = Rows::of(step.inputs[kQueries]);
    const std::optional<Matrices> keys = Matrices::of(step.inputs[kKeys]);
    const std::optional<Matrices> values = Matrices::of(step.inputs[kValues]);
    const std::optional<Rows> mask = masked ? Rows::of(step.inputs[kMask]) : std::nullopt;
    const std::optional<Rows> output = Rows::of(step.output());
    if (!queries || !keys || !values || !output || masked != mask.has_value()) return std::nullopt;
    return Problem{*queries, keys->transposed(), *values, mask, *output};
  }

  static double cycles(const Variant& variant, const Step& step, const Problem& problem) {
    const Sizes s(step);
    const double each = gemm_cycles(variant, s.queries, s.depth, s.keys) +
                        gemm_cycles(variant, s.queries, s.keys, s.width) +
                        pack_cycles(variant, s.depth, s.keys, problem.keys) +
                        pack_cycles(variant, s.keys, s.width, problem.values) +
                        row_cycles(variant.isa, s.queries, s.keys + 4 * variant.isa.lanes, 20);
    return overlapped(static_cast<double>(s.batch) * each, traffic_cycles(variant.isa, step));
  }

  AttentionJob(const Variant& variant, const Step& step, const Problem& problem,
               const Workload& workload)
      : variant_(variant),
        p_(problem),
        sizes_(step),
        scale_(static_cast<float>(step.op.get<ops::Attention>().scale)),
        hiding_(step.op.get<ops::Attention>().hiding()),
        zeroes_nan_(step.op.get<ops::Attention>().zero_nan),
        zeroes_blind_(p_.mask && step.op.get<ops::Attention>().zero_blind),
        score_pitch_(round_up(sizes_.keys, variant.isa.lanes)),
        scoring_(variant, sizes_.keys, {{0, sizes_.depth}}),
        mixing_(variant, sizes_.width, {{0, sizes_.keys}}),
        grid_(Grid::by_rows(sizes_.batch, sizes_.queries, workload.fine_tasks(), kBlockRows)) {}

  int64_t tasks() const override { return grid_.tasks(); }

  int64_t scratch_bytes() const override {
    return (scoring_.packed_floats() + mixing_.packed_floats() + kBlockRows * score_pitch_) *
           int64_t{sizeof(float)};
  }

  void run(const Call& call, int64_t task) const override {
    const Range items = grid_.rows_of(task), rows = grid_.columns_of(task);
    auto* keys = reinterpret_cast<float*>(call.scratch);
    float* values = keys + scoring_.packed_floats();
    std::array<float*, kBlockRows> scores;
    for (int64_t i = 0; i < kBlockRows; ++i) {
      scores[i] = values + mixing_.packed_floats() + i * score_pitch_;
    }
    for (int64_t item = items.first; item < items.end(); ++item) {
      if (call.lacks(kStaged, item)) {
        pack(scoring_, keys, call.operand(kKeys), p_.keys, item);
        pack(mixing_, values, call.operand(kValues), p_.values, item);
      }
      const Range all{item * sizes_.queries + rows.first, rows.count};
      for_each_block(all, kBlockRows, variant_.tile_height(), [&](const Range& block) {
        std::array<const float*, kBlockRows> queries, masks;
        std::array<float*, kBlockRows> outputs;
        p_.queries.point(call.operand<const float>(kQueries), block, queries.data());
        if (p_.mask) p_.mask->point(call.operand<const float>(kMask), block, masks.data());
        p_.output.point(call.output(), block, outputs.data());

        multiply(scoring_, block.count, queries.data(), keys, scores.data());
        variant_.isa.micro->softmax({block.count, scores.data(), p_.mask ? masks.data() : nullptr,
                                     scores.data(), sizes_.keys, scale_,
                                     hiding_ ? &hiding_->fill : nullptr,
                                     hiding_ ? hiding_->cutoff : 0});
        for (int64_t i = 0; i < block.count && (zeroes_nan_ || zeroes_blind_); ++i) {
          if (std::isnan(*scores[i]) && (zeroes_nan_ || hides_all(masks[i]))) {
            std::fill_n(scores[i], sizes_.keys, 0.0F);
          }
        }
        multiply(mixing_, block.count, scores.data(), values, outputs.data());
      });
    }
  }

 private:
  bool hides_all(const float* mask) const {
    return std::all_of(mask, mask + sizes_.keys, [](float added) { return added == -INFINITY; });
  }

  static void pack(const PanelGemm& product, float* packed, const float* data,
                   const Matrices& matrices, int64_t item) {
    for (int64_t panel = 0; panel < product.panels(); ++panel) {
      product.pack(packed + panel * product.panel_floats(), panel, data + matrices.starts.at(item),
                   matrices);
    }
  }

  static void multiply(const PanelGemm& product, int64_t rows, const float* const* a,
                       const float* packed, float* const* c) {
    product.run({.rows = rows, .a = a, .b = packed, .c = c}, {0, product.panels()});
  }

  Variant variant_;
  Problem p_;
  Sizes sizes_;
  float scale_;
  std::optional<Hiding> hiding_;
  bool zeroes_nan_;
  bool zeroes_blind_;
  int64_t score_pitch_;
  PanelGemm scoring_;
  PanelGemm mixing_;
  Grid grid_;  ///< Items by queries.
};

}  // namespace

void add_attention(Kernels& kernels, const Isa& isa) {
  add_tiled_kernels<AttentionJob>(kernels, "attention", {isa});
}

}  // namespace edgewise::cpu
