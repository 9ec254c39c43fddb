// Concat, Pad and Gather.
#include "export/ane/form.h"
#include "ops/index.h"

namespace edgewise::ane {
namespace {

constexpr int64_t kNewAxis = -1;

/// Orders for the axes of a tensor: as they are, and with the channels moved from last to second or
/// back. A matrix or a batch of them becomes (B, C, 1, S).
std::vector<Dims> orders_for(size_t rank) {
  if (rank == 2) return {{0, 1}, {kNewAxis, 1, kNewAxis, 0}};
  if (rank == 3) return {{0, 1, 2}, {0, 2, kNewAxis, 1}, {0, 1, kNewAxis, 2}, {kNewAxis, 2, 0, 1}};
  if (rank < 2) return {all_axes(rank)};
  return {all_axes(rank), inverse_permutation(channels_last_order(rank)),
          channels_last_order(rank)};
}

Frame frame_in(const Shape& shape, const Dims& order) {
  Dims real;
  Shape held;
  for (const int64_t axis : order) {
    held.push_back(axis == kNewAxis ? Size(1) : shape[axis]);
    if (axis != kNewAxis) real.push_back(axis);
  }
  return {held, Layout::ordered(shape, real)};
}

Forms concat_forms(const Site& site) {
  const auto joined = static_cast<int64_t>(site.node.op.get<ops::Concat>().axis);
  Forms forms;
  for (const Dims& order : orders_for(site.output().size())) {
    const size_t axis = std::ranges::find(order, joined) - order.begin();
    forms.push_back({{}, frame_in(site.output(), order), [axis](Mil& mil, Vars x) {
                       return mil.concat(x, axis);
                     }});
    for (const ValueId x : site.node.inputs)
      forms.back().inputs.push_back({frame_in(site.graph.shape(x), order)});
  }
  return forms;
}

Forms pad_forms(const Site& site) {
  const Ints given = to_ints(site.node.op.get<ops::Pad>().pads);
  const size_t rank = site.output().size();
  const double value = site.graph.constant(site.node.inputs[1])->get(0);
  Forms forms;
  for (const Dims& order : orders_for(rank)) {
    Ints pads;
    for (const int64_t axis : order) {
      pads.push_back(axis == kNewAxis ? 0 : given[axis]);
      pads.push_back(axis == kNewAxis ? 0 : given[rank + axis]);
    }
    forms.push_back({{{frame_in(site.input(0), order)}, {plain_frame({})}},
                     frame_in(site.output(), order),
                     [pads, value](Mil& mil, Vars x) { return mil.pad(x[0], pads, value); }});
  }
  return forms;
}

/// MIL does not count negative indices from the end.
Var from_the_start(Mil& mil, Var indices, int64_t size) {
  if (const std::optional<Tensor> known = mil.known(indices)) {
    Ints values = known->ints();
    for (int64_t& index : values) {
      require<InvalidModelError>(index >= -size && index < size,
                                 "index {} is out of range for a dimension of size {}", index,
                                 size);
      if (index < 0) index += size;
    }
    return mil.constant(Tensor::of_ints(known->shape(), values));
  }
  indices = mil.cast(indices, DType::kInt32);
  return mil.select(mil.compare("less", indices, mil.scalar(DType::kInt32, 0)),
                    mil.with_scalar("add", indices, static_cast<double>(size)), indices);
}

Form gather_form(const Site& site) {
  size_t axis = site.node.op.get<ops::Gather>().axis;
  Shape x = site.input(0);
  if (x.size() > coreml::kMaxProgramRank) x = around_axis(x, std::exchange(axis, 1));
  Shape y = x;
  y[axis] = element_count(site.input(1));
  return {{{plain_frame(x)}, {plain_frame({y[axis]})}}, plain_frame(y), [=](Mil& mil, Vars inputs) {
            return mil.gather(inputs[0], from_the_start(mil, inputs[1], x[axis]), axis);
          }};
}

}  // namespace

Forms movement_forms(const Site& site) {
  if (site.node.op == Op::kConcat) return concat_forms(site);
  if (site.node.op == Op::kPad) return pad_forms(site);
  if (site.node.op == Op::kGather) return {gather_form(site)};
  return {};
}

}  // namespace edgewise::ane
