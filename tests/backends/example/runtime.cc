// The smallest runtime: the half that makes plans. It takes the elementwise nodes.
#include "backends/node_runtime.h"

namespace edgewise::example {

std::unique_ptr<Runtime> make_runtime(std::string_view /*family*/, const Device* /*device*/) {
  return std::make_unique<NodeRuntime>("example", [](const Step& step) -> std::optional<double> {
    if (!step.op.has(kElementwise)) return std::nullopt;
    return static_cast<double>(step.output().type.count());  // Nanoseconds.
  });
}

}  // namespace edgewise::example
