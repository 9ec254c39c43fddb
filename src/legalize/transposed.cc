// A transposed convolution, as ordinary ones.
//
// Along an axis of stride s, position q * s + p of the uncropped output is position q of phase p.
// Each tap adds to one phase, so a phase is an ordinary convolution with its own taps. Phases whose
// taps lie alike share a convolution, as more channels. None is filled up with weights of zero,
// which would make NaN of an infinite input.
#include "legalize/rules.h"
#include "ops/elements.h"

namespace edgewise::rules {
namespace {

using namespace weighted;

/// Consecutive phases of one axis whose taps read the same inputs.
struct PhaseGroup {
  /// How far before its own position each tap reads, from the farthest to the nearest.
  Ints distances;
  /// For each phase, those taps.
  std::vector<Ints> taps;

  int64_t phases() const { return std::ssize(taps); }

  /// The window that gives at least `positions` outputs.
  Slide slide(Size input_size, Size positions) const {
    return {std::ssize(distances), 1, distances.size() > 1 ? distances[0] - distances[1] : 1,
            distances[0], max(positions - input_size - distances.back(), 0)};
  }
};

using PhaseGroups = std::vector<PhaseGroup>;

/// Of the taps from `first` to `end`.
PhaseGroups phase_groups(const Slide& transposed, int64_t first, int64_t end) {
  std::vector<Ints> taps(transposed.stride), distances(transposed.stride);
  for (int64_t tap = end - 1; tap >= first; --tap) {
    const int64_t offset = tap * transposed.dilation;
    taps[offset % transposed.stride].push_back(tap);
    distances[offset % transposed.stride].push_back(offset / transposed.stride);
  }
  PhaseGroups groups;
  for (int64_t phase = 0; phase < transposed.stride; ++phase) {
    if (groups.empty() || groups.back().distances != distances[phase]) {
      groups.push_back({distances[phase]});
    }
    groups.back().taps.push_back(taps[phase]);
  }
  return groups;
}

/// Parts of the taps, whose results add up. Few outputs fill a vector only if all phases share a
/// convolution, so then the last taps, which only some phases have, are a part of their own.
std::vector<PhaseGroups> parts_of(const Slide& transposed, int64_t outputs) {
  constexpr int64_t kWidestVector = 16;
  const int64_t size = transposed.size, shared = size - size % transposed.stride;
  if (outputs >= kWidestVector || transposed.dilation > 1 || shared == 0 || shared == size) {
    return {phase_groups(transposed, 0, size)};
  }
  return {phase_groups(transposed, 0, shared), phase_groups(transposed, shared, size)};
}

/// [groups, phases * outputs, inputs, taps...], with the phases of the two axes in row-major order.
Tensor phase_weights(const Tensor& weights, const PhaseGroup& rows, const PhaseGroup& columns) {
  const Shape& w = weights.shape();
  const int64_t filters = w[1] * w[2];
  Tensor result({DType::kFloat32,
                 {w[0], rows.phases() * columns.phases() * w[1], w[2], std::ssize(rows.distances),
                  std::ssize(columns.distances)}});
  float* to = result.data<float>();
  for (int64_t group = 0; group < w[0]; ++group) {
    for (const Ints& ys : rows.taps) {
      for (const Ints& xs : columns.taps) {
        for (int64_t filter = group * filters; filter < (group + 1) * filters; ++filter) {
          const float* from = weights.data<float>() + filter * w[3] * w[4];
          for (const int64_t y : ys) {
            for (const int64_t x : xs) *to++ = from[y * w[4] + x];
          }
        }
      }
    }
  }
  return result;
}

/// [batch, groups * outputs, height, phases of rows, width, phases of columns].
ValueId convolve_phases(Rewriter& r, const Node& node, const Tensor& weights,
                        const PhaseGroup& rows, const PhaseGroup& columns, Size height,
                        Size width) {
  const Shape& x = r.shape(node.inputs[kInput]);
  const int64_t groups = weights.shape()[0], outputs = weights.shape()[1];
  const Shape shape{x[0], groups * outputs, height, rows.phases(), width, columns.phases()};
  if (rows.distances.empty() || columns.distances.empty()) {
    const ValueId bias = r.reshape(node.inputs[kBias], {groups * outputs, 1, 1, 1, 1});
    return r.broadcast(r.activate(bias, node.op.activation()), shape);
  }
  const ops::Convolution conv{Op::kConv,
                              Geometry::of({rows.slide(x[2], height), columns.slide(x[3], width)}),
                              node.op.activation()};
  const int64_t phases = rows.phases() * columns.phases();
  const ValueId bias =
      r.broadcast(r.reshape(node.inputs[kBias], {groups, 1, outputs}), {groups, phases, outputs});
  ValueId sums =
      r.add(conv, {node.inputs[kInput], r.constant(phase_weights(weights, rows, columns)),
                   r.reshape(bias, {groups * phases * outputs})});
  sums = r.slice(r.slice(sums, 2, 0, height), 3, 0, width);
  sums = r.reshape(sums, {x[0], groups, rows.phases(), columns.phases(), outputs, height, width});
  return r.reshape(r.transpose(sums, {0, 1, 4, 5, 2, 6, 3}), shape);
}

ValueId convolve_part(Rewriter& r, const Node& node, const Tensor& weights, const PhaseGroups& down,
                      const PhaseGroups& across, Size height, Size width) {
  std::vector<ValueId> lines;
  for (const PhaseGroup& rows : down) {
    std::vector<ValueId> line;
    for (const PhaseGroup& columns : across) {
      line.push_back(convolve_phases(r, node, weights, rows, columns, height, width));
    }
    lines.push_back(r.concat(line, 5));
  }
  return r.concat(lines, 3);
}

}  // namespace

Result transposed_to_conv(Rewriter& r, const Node& node) {
  if (node.op != Op::kConvTranspose || node.inputs.size() > kResidual) return std::nullopt;
  const Tensor* known = r.known(node.inputs[kWeights]);
  const Shape &x = r.shape(node.inputs[kInput]), &y = r.shape(node.outputs[0]);
  // The phases' padding would make NaN of an infinite weight.
  if (known == nullptr || known->dtype() != DType::kFloat32 || x.size() != 4 || !is_finite(*known))
    return std::nullopt;
  const Window slides = window(node.op, known->shape());
  const Slide &down = slides[0], &across = slides[1];
  if (down.pad_before < 0 || across.pad_before < 0) return std::nullopt;

  const Tensor weights = known->dense();
  const Size height = ceil_div(down.pad_before + y[2], down.stride);
  const Size width = ceil_div(across.pad_before + y[3], across.stride);
  const std::vector<PhaseGroups> rows = parts_of(down, weights.shape()[1]);
  const std::vector<PhaseGroups> columns = parts_of(across, weights.shape()[1]);
  const bool has_parts = rows.size() * columns.size() > 1;
  Node part{has_parts ? node.op.with(Activation{}) : node.op, node.inputs};
  std::optional<ValueId> sums;
  for (const PhaseGroups& ys : rows) {
    for (const PhaseGroups& xs : columns) {
      const ValueId term = convolve_part(r, part, weights, ys, xs, height, width);
      sums = sums ? r.add(Op::kAdd, {*sums, term}) : term;
      part.inputs[kBias] = r.filled(r.type(node.inputs[kBias]), 0);
    }
  }
  if (has_parts) sums = r.activate(*sums, node.op.activation());
  const ValueId whole = r.reshape(*sums, {x[0], y[1], height * down.stride, width * across.stride});
  return r.slice(r.slice(whole, 2, down.pad_before, y[2]), 3, across.pad_before, y[3]);
}

}  // namespace edgewise::rules
