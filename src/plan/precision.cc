#include "plan/precision.h"

namespace edgewise {
namespace {

bool is_device_float(const Operand& operand) {
  return operand.space == Space::kDevice && operand.type.dtype == DType::kFloat32;
}

bool has_half_hazard(const Step& step) { return step.hints.half_hazard != HalfHazard::kNone; }

bool mixes_precisions(const Step& step) {
  return step.is_copy() || step.op == Op::kPad || step.op.has(kElementwise);
}

/// What writes or reads a buffer, at the far end of any copies.
enum class Peer : uint8_t { kFloat16, kHost, kHazard };

class WideBuffers {
 public:
  explicit WideBuffers(std::span<const DraftStep> drafts) {
    for (const DraftStep& draft : drafts) {
      const Step& step = draft.step;
      note(step, step.inputs, step.outputs, writers_);
      // A step with one precision cannot round its results.
      if (has_half_hazard(step) && !mixes_precisions(step)) note(step, {}, step.outputs, readers_);
    }
    for (size_t i = drafts.size(); i-- > 0;) {
      note(drafts[i].step, drafts[i].step.outputs, drafts[i].step.inputs, readers_);
    }
  }

  bool contains(const Operand& operand) {
    if (!is_device_float(operand)) return false;
    const auto [less, more] = std::minmax(writers_[operand.location], readers_[operand.location]);
    return less != Peer::kFloat16 && more == Peer::kHazard;
  }

 private:
  using Peers = std::map<int64_t, Peer>;

  static void note(const Step& step, std::span<const Operand> far, std::span<const Operand> near,
                   Peers& peers) {
    for (const Operand& operand : near) {
      if (!is_device_float(operand)) continue;
      Peer peer = has_half_hazard(step) ? Peer::kHazard : Peer::kFloat16;
      if (step.is_copy() && peer == Peer::kFloat16) {
        peer = far[0].space == Space::kDevice ? peers[far[0].location] : Peer::kHost;
      }
      peers[operand.location] = std::max(peers[operand.location], peer);
    }
  }

  Peers writers_;
  Peers readers_;
};

/// Copies the elements of `operand` to the same positions in `buffer`, in the other precision.
Step conversion_for(const Step& reader, const Operand& operand, bool widens, int64_t buffer) {
  Modes modes;
  for (const Mode& mode : operand.layout.modes()) {
    if (mode.stride != 0) modes.push_back(mode);
  }
  Operand from = operand;
  from.layout = Layout(modes, operand.layout.offset());
  from.type.shape = {from.layout.count()};
  Step copy{.runtime = reader.runtime,
            .kernel = "copy",
            .op = Op::kCopy,
            .inputs = {from},
            .outputs = {from},
            .hints = {.float32_operands = {widens ? 1 : 0}}};
  copy.outputs[0].location = buffer;
  copy.nanoseconds = reader.nanoseconds * static_cast<double>(from.stored_bytes()) /
                     static_cast<double>(reader.bytes_moved());
  return copy;
}

}  // namespace

Graph with_half_hazards(Graph graph) {
  const std::vector<HalfHazard> hazards = find_half_hazards(graph);
  for (size_t i = 0; i < hazards.size(); ++i) {
    if (graph.nodes[i].op != Op::kView) graph.nodes[i].half_hazard = hazards[i];
  }
  return graph;
}

void choose_precisions(std::vector<DraftStep>& steps) {
  WideBuffers wide(steps);
  const auto is_wide_buffer = [&](const Operand& operand) { return wide.contains(operand); };
  int64_t buffer = 0;  // The first that is free.
  for (const DraftStep& draft : steps) {
    for (const Operand& y : draft.step.outputs) buffer = std::max(buffer, y.location + 1);
  }
  std::vector<DraftStep> result;
  for (DraftStep& draft : steps) {
    Step& step = draft.step;
    if (std::ranges::any_of(step.inputs, is_device_float) ||
        std::ranges::any_of(step.outputs, is_device_float)) {
      const bool mixes = mixes_precisions(step);
      const bool computes_wide =
          has_half_hazard(step) || std::ranges::any_of(step.outputs, is_wide_buffer);
      for (size_t i = 0; i < step.operand_count(); ++i) {
        Operand& operand = step.operand(i);
        const bool is_stored = is_device_float(operand);
        if (mixes && is_stored ? wide.contains(operand) : computes_wide) {
          step.hints.float32_operands.push_back(static_cast<int64_t>(i));
        }
        if (mixes || !is_stored || wide.contains(operand) == computes_wide) continue;
        result.push_back({conversion_for(step, operand, computes_wide, buffer)});
        operand.location = buffer++;
      }
    }
    result.push_back(std::move(draft));
  }
  steps = std::move(result);
}

}  // namespace edgewise
