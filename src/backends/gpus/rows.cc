#include "backends/gpus/operands.h"
#include "base/loop_nest.h"
#include "ops/matmul.h"

namespace edgewise::gpus {
namespace {

/// Of one operand of a loop nest.
std::optional<Index> index_in(const LoopNest& nest, size_t i) {
  Modes modes;
  for (const Loop& loop : nest.loops) modes.push_back({loop.extent, loop.strides[i]});
  return index_of(Layout(modes, nest.offsets[i]));
}

}  // namespace

std::optional<Normalization> read_rows(const Step& step) {
  const Shape& shape = step.output().shape();
  const std::optional<Index> x = rows_of(step.inputs[0].layout, shape[1]);
  const std::optional<Index> y = rows_of(step.output().layout, shape[1]);
  if (!x || !y) return std::nullopt;
  return Normalization{narrow(shape[0]), narrow(shape[1]), *x, *y};
}

std::optional<Normalization> read_norm(const Step& step, double epsilon) {
  std::optional<Normalization> rows = read_rows(step);
  const Layout &scale = step.inputs[1].layout, &bias = step.inputs[2].layout;
  if (!rows || !scale.is_contiguous() || !bias.is_contiguous()) return std::nullopt;
  rows->scale = narrow(scale.offset());
  rows->bias = narrow(bias.offset());
  rows->epsilon = static_cast<float>(epsilon);
  return rows;
}

bool read_mask(const Step& step, Normalization& softmax) {
  softmax.zero_nan = step.op.get<ops::Attention>().zero_nan;
  if (step.inputs.size() <= attention::kMask) return true;
  const std::optional<Matrices> mask =
      matrices_of(step.inputs[attention::kMask].layout, 1, softmax.columns);
  if (!mask) return false;
  softmax.has_mask = 1;
  softmax.mask = mask->items;
  softmax.mask_stride = mask->column_stride;
  softmax.zero_blind = step.op.get<ops::Attention>().zero_blind;
  if (const auto hiding = step.op.get<ops::Attention>().hiding()) {
    softmax.has_fill = 1;
    softmax.fill = hiding->fill;
    softmax.cutoff = hiding->cutoff;
  }
  return true;
}

std::vector<Step> propose_reduction(const Request& request) {
  std::vector<Step> steps;
  for (const Layout& layout : request.offers[0]) {
    steps.emplace_back(request.step).inputs[0].layout = layout;
  }
  return steps;
}

std::optional<Folding> read_reduction(const Step& step) {
  const int64_t length = step.inputs[0].shape()[1];
  const std::optional<Layout::Rows> rows = step.inputs[0].layout.rows(length);
  std::optional<LoopNest> nest =
      rows ? LoopNest::over(std::array{step.output().layout, rows->starts}) : std::nullopt;
  if (!nest) return std::nullopt;
  const bool across = !rows->within.is_identity();
  const bool adjacent = !nest->loops.empty() && nest->loops.back().strides == Positions{1, 1};
  const int64_t width = across && adjacent ? nest->take_innermost().extent : 1;
  const std::optional<Index> y = index_in(*nest, 0), x = index_in(*nest, 1);
  const std::optional<Index> along = index_of(rows->within);
  if (!x || !y || !along) return std::nullopt;
  return Folding{{narrow(nest->count()), narrow(width), narrow(length), *x, *y, *along,
                  step.op == Op::kReduceMean ? static_cast<float>(length) : 1},
                 across};
}

}  // namespace edgewise::gpus
