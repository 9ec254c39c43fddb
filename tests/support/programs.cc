#include "support/programs.h"

#include <cmath>
#include <cstring>

#include "exec/executor.h"
#include "support/dice.h"
#include "support/interpret.h"
#include "support/random_graph.h"

namespace edgewise::testing {

const std::vector<cpu::CpuBackend>& runnable_backends() {
  static const auto backends = [] {
    std::vector<cpu::CpuBackend> list;
    for (const cpu::Isa& isa : cpu::all_isas()) {
      if (isa.micro != nullptr) list.emplace_back(isa);
    }
    return list;
  }();
  return backends;
}

std::vector<Tensor> execute(const Program& program, const Backend& backend,
                            std::span<const Tensor> inputs, int threads) {
  ThreadPool pool(threads);
  Executor executor(program, backend, pool);
  std::vector<Tensor> outputs;
  std::vector<void*> to;
  to.reserve(program.outputs.size());
  for (const TensorInfo& info : program.outputs) {
    to.push_back(outputs.emplace_back(type_of(info)).ref().data);
    std::memset(to.back(), 0xff, type_of(info).bytes());
  }
  for (const bool poisoned : {true, false}) {
    std::vector<Tensor> dense;
    std::vector<const void*> from;
    for (const Tensor& input : inputs) {
      const bool replaced = poisoned && is_float(input.dtype());
      dense.push_back((replaced ? Tensor::filled(input.type(), NAN) : input).dense());
      from.push_back(dense.back().storage());
    }
    executor.run(from, to);
  }
  return outputs;
}

::testing::AssertionResult all_close(std::span<const Tensor> actual,
                                     std::span<const Tensor> expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " outputs, not " << expected.size();
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    ::testing::AssertionResult result = close(actual[i], expected[i], tolerance);
    if (!result) return result << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult computes(const Plan& plan, const Backend& backend, const Graph& graph) {
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  return all_close(execute(with_packed_weights(plan), backend, inputs), interpret(graph, inputs))
         << '\n'
         << listing(plan.program);
}

Repricing random_prices(uint64_t seed) {
  return [seed](std::vector<Unit>& units) {
    Dice dice(seed);
    for (Unit& unit : units) {
      if (unit.kind != Unit::Kind::kKernel) continue;
      for (Candidate& candidate : unit.candidates) {
        candidate.step.nanoseconds = std::pow(10, dice.real(1, 6));
        candidate.step.measured = true;
      }
    }
  };
}

int64_t count_copies(const Program& program) {
  return std::ranges::count_if(program.steps, &Step::is_copy);
}

std::string listing(const Program& program) {
  std::string text;
  for (const Step& step : program.steps) {
    text += fmt::format("{} {} {} in {} tiles{}:", step.kernel, step.op.name(),
                        to_string(step.attributes()), step.tiles,
                        step.joins_previous ? ", joined" : "");
    for (size_t i = 0; i < step.operand_count(); ++i) {
      const Operand& operand = step.operand(i);
      text += fmt::format(" {}{}{}@{}:{}/{}", i == step.inputs.size() ? "-> " : "",
                          to_string(operand.type), to_string(operand.layout),
                          static_cast<int>(operand.space), operand.location, operand.tile_stride);
    }
    text += '\n';
  }
  return text;
}

}  // namespace edgewise::testing
