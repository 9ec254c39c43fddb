#include "backends/cpu/parts/weighted.h"

#include "ops/pool.h"

namespace edgewise::cpu {

using namespace weighted;

bool is_weighted(const Step& step, OpKind op) {
  return step.op == op && (step.op.has(kQuantized) ? has_elements(step) : is_plain_float(step)) &&
         step.inputs[kWeights].space == Space::kWeights && Epilogue::fused_in(step.op);
}

Candidate weighted_candidate(const Step& step, const Operand& weights, size_t residual) {
  Candidate candidate{with_channels_last(step)};
  candidate.step.inputs[kWeights] = weights;
  if (step.inputs.size() > residual) candidate.overwritable = {residual};
  return candidate;
}

double multiply_cycles(const Variant& variant, const Step& step, int64_t depth) {
  const Shape& w = step.inputs[kWeights].shape();
  return static_cast<double>(w[0]) * gemm_cycles(variant, gemm_rows(step), depth, w[1]);
}

double with_memory_cycles(const Isa& isa, const Step& step, double work, int64_t weight_passes) {
  return overlapped(work,
                    weight_cycles(isa, step, step.inputs[kWeights].stored_bytes(), weight_passes) +
                        traffic_cycles(isa, step));
}

int64_t tuned_block(const Step& step, int64_t usual, int64_t grain, int64_t most) {
  constexpr int64_t kMostDoublings = 3;
  const int64_t shift = std::clamp(step.hints.blocking, -kMostDoublings, kMostDoublings);
  return std::clamp(shift < 0 ? usual >> -shift : usual << shift, grain, most) / grain * grain;
}

Grid GemmWork::share_out(const Workload& workload) const {
  if (blocks >= enough_blocks) return {Split(rows, enough_blocks, row_grain), Split(panels, 1)};
  const int64_t threads = workload.tasks(1), tasks = workload.fine_tasks();
  const bool shares_evenly = blocks * panels % threads == 0 || blocks * panels >= 4 * threads;
  const Split split(rows, heavy && shares_evenly ? blocks : round_up(blocks, threads), row_grain);
  return {split, Split(panels, ceil_div(tasks, split.parts()), panel_grain)};
}

ImageOperands ImageOperands::of_conv(StepReader& in, const Operand& packed_weights) {
  in.expect_packing(kWeights, packed_weights);
  return {in.input(kInput, Image::channels_last), in.output(Image::channels_last),
          in.optional_input(kResidual, Image::channels_last), in.vector(kBias)};
}

Window2d::Window2d(const Step& step) {
  const auto* pool = step.op.as<ops::Pool>();
  const Window axes =
      pool != nullptr ? pool->window() : window(step.op, step.inputs[kWeights].shape());
  y = axes[0];
  if (axes.size() > 1) x = axes[1];
}

GemmShape::GemmShape(const Variant& variant, const Step& step)
    : isa_(variant.isa),
      width_(variant.tile_width()),
      groups_(step.inputs[kWeights].shape()[0]),
      group_outputs_(step.inputs[kWeights].shape()[1]),
      group_inputs_(step.inputs[kWeights].shape()[2]),
      group_panels_(ceil_div(group_outputs_, width_)) {
  const int64_t weight_bytes = step.inputs[kWeights].type.bytes();
  const int64_t usual_rows = weight_bytes > variant.isa.cache_bytes / 4 ? kMaxRows : 48;
  block_rows_ = tuned_block(step, usual_rows, variant.tile_height(), kMaxRows);
  const bool is_heavy = weight_bytes > step.inputs[kInput].type.bytes();
  splits_columns_ = is_heavy != step.hints.other_split && panels() > 1;
}

}  // namespace edgewise::cpu
