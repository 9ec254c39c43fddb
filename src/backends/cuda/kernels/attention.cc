#include "backends/cuda/kernel.h"
#include "ops/matmul.h"

namespace edgewise::cuda {
namespace {

/// A larger one would not fit the registers, nor in float32 the shared memory.
constexpr int64_t kLargestHead = 128;

int64_t head_of(const Step& step) {
  return round_up(
      std::max<int64_t>(step.inputs[attention::kQueries].shape()[2], step.output().shape()[2]), 32);
}

bool is_attention(const Step& step) {
  return is_float_op<Op::kAttention>(step) && head_of(step) <= kLargestHead;
}

/// Of keys, values, queries and weights, whose elements have `size` bytes.
int attention_bytes(int head, int size) {
  return (2 * kWeightBytes / size + kQueriesOfBlock) * (head * size + kChunk) +
         kQueriesOfBlock * (kWeightBytes + kChunk);
}

Launches launch_attention(const Step& step) {
  const Shape &q = step.inputs[attention::kQueries].shape(),
              &v = step.inputs[attention::kValues].shape();
  const int head = narrow(head_of(step));
  Attend attend{narrow(q[1]), narrow(v[1]), narrow(q[2]), narrow(v[2]),
                static_cast<float>(step.op.get<ops::Attention>().scale)};
  attend.softmax.columns = attend.keys;
  if (!read_mask(step, attend.softmax)) return {};

  Launch launch{.files = {"multiply", "attention"},
                .blocks = q[0] * ceil_div(q[1], kQueriesOfBlock),
                .threads = kQueriesOfBlock / 16 * kWarp,
                .shared_bytes = {attention_bytes(head, 4), attention_bytes(head, 2)}};
  const std::pair<size_t, Matrices*> operands[] = {{attention::kQueries, &attend.q},
                                                   {attention::kKeys, &attend.k},
                                                   {attention::kValues, &attend.v},
                                                   {step.inputs.size(), &attend.y}};
  for (const auto& [i, matrices] : operands) {
    const Operand& operand = step.operand(i);
    const auto found = matrices_of(operand.layout, operand.shape()[1], operand.shape()[2]);
    if (!found) return {};
    *matrices = *found;
    if (found->column_stride != 1) launch.nanoseconds += orin::scattered(operand.type.count());
  }
  // Each score takes two products for each feature, and a few instructions for its softmax.
  const double cycles_of_score = head / 256.0 + 0.25;
  const int64_t scores = ceil_div(launch.blocks, orin::kProcessors) * kQueriesOfBlock *
                         round_up(attend.keys, kWeightBytes / 2);
  launch.nanoseconds += static_cast<double>(scores) * cycles_of_score / orin::kCyclesPerNanosecond;
  launch.bindings = {Binding::operand(attention::kQueries), Binding::operand(attention::kKeys),
                     Binding::operand(attention::kValues),
                     Binding::operand_or_null(step, attention::kMask), Binding::output(step)};
  launch.define("HEAD", head);
  launch.pass(attend);
  return {launch};
}

}  // namespace

void add_attention(Kernels& kernels) {
  const auto propose = [](const Request& request) { return std::vector{request.step}; };
  kernels.push_back({"attention", is_attention, propose, launch_attention});
}

}  // namespace edgewise::cuda
