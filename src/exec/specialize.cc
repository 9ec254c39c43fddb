#include "exec/specialize.h"

#include <set>

#include "exec/executor.h"
#include "ops/movement.h"

namespace edgewise {
namespace {

Operand dense(const TensorType& type, bool has_channels_last = false) {
  return {type,
          has_channels_last ? Layout::channels_last(type.shape) : Layout::identity(type.count())};
}

// These go by the formulas alone. Unlike Size::is_open(), they change nothing that threads share.

bool has_formula(const Operand& operand) {
  const auto has_one = [](const Mode& mode) { return !are_numbers(mode.extent, mode.stride); };
  return std::ranges::any_of(operand.shape(), &Size::formula) ||
         std::ranges::any_of(operand.layout.modes(), has_one) ||
         operand.layout.offset().formula() != nullptr;
}

bool has_formula(const Op& op) {
  bool found = false;
  op.with_sizes([&](Size size) {
    found = found || size.formula() != nullptr;
    return size.typical();
  });
  return found;
}

/// Gives `operand` the sizes that `open` has at `values`, and returns its number of elements.
int64_t settle(const Operand& open, const SizeValues& values, Operand& operand) {
  for (size_t axis = 0; axis < open.type.rank(); ++axis) {
    operand.type.shape[axis] = values(open.shape()[axis]);
  }
  const int64_t count = element_count(operand.stored_shape());
  InlineVector<int64_t, 2 * kMaxModes> modes;
  for (const Mode& mode : open.layout.modes()) {
    // An axis of one element may have any stride.
    const int64_t extent = values(mode.extent);
    modes.append({extent, extent > 1 ? values(mode.stride) : 0});
  }
  operand.layout = count == 0
                       ? Layout::identity(0)
                       : checked_layout(modes, values(open.layout.offset()), count, kMaxElements);
  return count;
}

template <typename Item>
Item& buffer_of(std::vector<Item>& list, const Operand& operand) {
  require(operand.location >= 0 && operand.location < std::ssize(list),
          "an operand names a buffer that does not exist");
  return list[operand.location];
}

void make_room(int64_t& bytes, const Operand& operand) {
  bytes = std::max(bytes, round_up(operand.end_bytes(), kAlignment));
}

}  // namespace

Specialization::Specialization(const Program& open, const SizeValues& values, const Backend& cpu,
                               bool is_profiled)
    : open_(open),
      cpu_(cpu),
      result_(std::make_shared<Program>(
          Program{.target = open.target,
                  .inputs = open.inputs,
                  .outputs = open.outputs,
                  .buffers = std::vector<ArenaBuffer>(open.buffers.size()),
                  .weights = open.weights,
                  .device_buffers = std::vector<int64_t>(open.device_buffers.size()),
                  .fallbacks = open.fallbacks})),
      is_plain_(!is_profiled) {
  require(open.port_shapes.size() == open.inputs.size() + open.outputs.size(),
          "an input or an output has no shape");
  settle_ports(values);
  result_->steps.reserve(open.steps.size());
  for (const Step& step : open.steps) add(step, values, is_profiled);
  find_uses();
  place_buffers();
}

bool Specialization::resize(const SizeValues& values) {
  if (!is_plain_) return false;
  settle_ports(values);
  changed_steps_.clear();
  has_moved_ = false;
  for (OpenStep& each : open_steps_) {
    bool is_changed = false;
    for (auto& [formula, value] : each.sizes) {
      is_changed |= std::exchange(value, values(formula)) != values(formula);
    }
    if (is_changed && !settle_step(each, values)) return false;
  }
  // Where only a few steps change, as from one token to the next, buffers stay if they suffice.
  has_moved_ = has_moved_ || 4 * changed_steps_.size() >= open_steps_.size();
  if (has_moved_) place_buffers();
  return true;
}

/// False if it has become empty.
bool Specialization::settle_step(OpenStep& each, const SizeValues& values) {
  const Step& open = open_.steps[each.index];
  Step& step = result_->steps[each.index];
  if (each.has_open_op) step.op = open.op.with_sizes(std::cref(values));
  for (size_t i = 0; i < step.operand_count(); ++i) {
    if (!has_formula(open.operand(i))) continue;
    Operand& operand = step.operand(i);
    if (settle(open.operand(i), values, operand) == 0) return false;
    has_moved_ =
        has_moved_ || (operand.space == Space::kArena &&
                       operand.end_bytes() > buffer_of(result_->buffers, open.operand(i)).bytes);
  }
  changed_steps_.push_back(each.index);
  return true;
}

void Specialization::settle_ports(const SizeValues& values) {
  auto shape = open_.port_shapes.begin();
  for (std::vector<TensorInfo>* ports : {&result_->inputs, &result_->outputs}) {
    for (TensorInfo& port : *ports) {
      port.shape.clear();
      for (const Size size : *shape++) port.shape.push_back(values(size));
      element_count(port.shape);
    }
  }
}

void Specialization::add(const Step& open, const SizeValues& values, bool is_profiled) {
  Step step = open;
  const bool has_open_op = has_formula(open.op);
  if (has_open_op) step.op = open.op.with_sizes(std::cref(values));
  bool is_open = has_open_op, is_empty = true;
  for (size_t i = 0; i < step.operand_count(); ++i) {
    is_open = is_open || has_formula(open.operand(i));
    if (settle(open.operand(i), values, step.operand(i)) > 0 && i >= step.inputs.size())
      is_empty = false;
  }
  is_plain_ = is_plain_ && !is_empty && step.runtime == kCpu;
  if (is_empty) return;
  validate_types(step);
  const std::optional<double> time = step.runtime == kCpu ? cpu_.estimate(step) : step.nanoseconds;
  if (!time) {
    is_plain_ = false;
    return add_refused(std::move(step));
  }
  if (is_profiled) {
    step.nanoseconds = *time;
    step.measured = false;
    if (step.key != 0) step.key = key_of(step, key_of(at_typical_sizes(open), true) == open.key);
  }
  if (is_open) {
    auto& sizes = open_steps_.emplace_back(OpenStep{result_->steps.size(), has_open_op}).sizes;
    with_sizes(open, [&](Size size) {
      const auto is_it = [&](const auto& each) { return each.first.formula() == size.formula(); };
      if (size.formula() != nullptr && std::ranges::none_of(sizes, is_it)) {
        sizes.emplace_back(size, values(size));
      }
      return size.typical();
    });
  }
  result_->steps.push_back(std::move(step));
}

/// Gives `step` the fastest kernel that takes its operands as they are. False if there is none.
bool Specialization::find_kernel(Step& step) const {
  std::optional<std::pair<double, std::string>> best;
  for (const Candidate& candidate : cpu_.candidates(Request::like(step))) {
    step.kernel = candidate.step.kernel;
    const std::optional<double> time = cpu_.estimate(step);
    if (time && (!best || *time < best->first)) best = {*time, step.kernel};
  }
  if (best) step.kernel = best->second;
  return best.has_value();
}

/// At a size of 0 or 1, a layout may lose the axis that a kernel counts on. The step then works
/// on dense copies of its operands, which some kernel always takes.
void Specialization::add_refused(Step step) {
  if (!step.is_copy() && find_kernel(step)) return result_->steps.push_back(std::move(step));
  for (const bool has_channels_last : {true, false}) {
    Step inner = step;
    for (size_t i = 0; i < step.operand_count(); ++i) {
      Operand& operand = inner.operand(i);
      const bool is_image = has_channels_last && operand.type.rank() == step.output().type.rank();
      if (!operand.packed_shape) operand = dense(operand.type, is_image);
    }
    if ((has_channels_last && step.is_copy()) || !find_kernel(inner)) continue;
    for (size_t i = 0; i < step.operand_count(); ++i) {
      if (inner.operand(i).packed_shape) continue;
      inner.operand(i).location = std::ssize(result_->buffers);
      result_->buffers.emplace_back();
    }
    for (size_t i = 0; i < step.inputs.size(); ++i) add_copy(step, step.inputs[i], inner.inputs[i]);
    result_->steps.push_back(inner);
    for (size_t i = 0; i < step.outputs.size(); ++i)
      add_copy(step, inner.outputs[i], step.outputs[i]);
    return;
  }
  fail<UnsupportedError>("node '{}': its kernel cannot give {}", step.name(),
                         to_string(step.output().type));
}

void Specialization::add_copy(const Step& served, const Operand& from, const Operand& to) {
  if (from.packed_shape || from.type.count() == 0) return;
  Step step{served.runtime, {}, Op::kCopy, {from}, {to}, served.sources};
  require<UnsupportedError>(find_kernel(step), "node '{}': no kernel can copy its operands",
                            served.name());
  result_->steps.push_back(std::move(step));
}

void Specialization::find_uses() {
  std::vector<ArenaBuffer>& buffers = result_->buffers;
  std::ranges::fill(buffers, ArenaBuffer{.first_step = INT64_MAX, .last_step = -1});
  for (int64_t time = 0; time < std::ssize(result_->steps); ++time) {
    Step& step = result_->steps[time];
    for (size_t i = 0; i < step.operand_count(); ++i) {
      Operand& operand = step.operand(i);
      if (operand.space == Space::kDevice)
        make_room(buffer_of(result_->device_buffers, operand), operand);
      if (operand.space != Space::kArena) continue;
      ArenaBuffer& buffer = buffer_of(buffers, operand);
      buffer.first_step = std::min(buffer.first_step, time);
      buffer.last_step = time;
      const bool is_open = is_plain_ && has_formula(open_.steps[time].operand(i));
      if (!is_open) make_room(buffer.bytes, operand);
      uses_.push_back({&operand, static_cast<size_t>(operand.location), is_open});
    }
  }
  for (ArenaBuffer& buffer : buffers) {
    if (buffer.last_step < 0) buffer = {};
    fixed_bytes_.push_back(buffer.bytes);
  }
}

/// Each buffer in turn comes to rest on those before it that are alive at the same time.
void Specialization::place_buffers() {
  Program& program = *result_;
  std::vector<ArenaBuffer>& buffers = program.buffers;
  if (program.steps.empty()) return buffers.clear();
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i].bytes = fixed_bytes_[i];
  for (const Use& use : uses_) {
    if (use.is_open) make_room(buffers[use.buffer].bytes, *use.operand);
  }
  tops_.assign(program.steps.size(), 0);
  live_.assign(program.steps.size(), 0);
  for (ArenaBuffer& buffer : buffers) {
    const auto first = static_cast<size_t>(buffer.first_step),
               end = static_cast<size_t>(buffer.last_step + 1);
    buffer.offset = std::ranges::max(std::span(tops_).subspan(first, end - first));
    for (size_t time = first; time < end; ++time) {
      tops_[time] = buffer.offset + buffer.bytes;
      live_[time] += buffer.bytes;
    }
  }
  program.arena_bytes = std::ranges::max(tops_);
  program.peak_live_bytes = std::ranges::max(live_);
  for (const Use& use : uses_) use.operand->location = buffers[use.buffer].offset;
}

Program at_typical_sizes(const Program& program, const Backend& cpu) {
  if (program.symbols == nullptr) return program;
  return *Specialization(program, {*program.symbols, program.symbols->typical_symbols()}, cpu)
              .program();
}

Sizes formulas_in(const Program& open) {
  std::set<const Formula*> seen = {nullptr};
  Sizes formulas;
  const auto note = [&](Size size) {
    if (seen.insert(size.formula()).second) formulas.push_back(size);
    return size.typical();
  };
  for (const Step& step : open.steps) with_sizes(step, note);
  for (const Shape& shape : open.port_shapes) with_sizes(shape, note);
  return formulas;
}

}  // namespace edgewise
