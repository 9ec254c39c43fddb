#include "report/step_text.h"

#include <fmt/core.h>

namespace edgewise {

std::string sources_of(const StepSummary& step) {
  if (step.nodes.empty()) return "";
  const std::string& first = step.nodes.front();
  return step.nodes.size() == 1 ? first : fmt::format("{} +{}", first, step.nodes.size() - 1);
}

std::string kernel_of(const StepSummary& step) {
  std::string text = step.kernel;
  if (step.runtime != "cpu") text = fmt::format("{}:{}", step.runtime, text);
  if (step.precision != "float32") text += fmt::format(" ({})", step.precision);
  return text;
}

std::string output_of(const StepSummary& step) {
  const std::string shape = to_string(std::span(step.shape));
  return step.tiles == 1 ? shape : fmt::format("{}x{}", step.tiles, shape);
}

std::string to_text(const TensorInfo& tensor) {
  return fmt::format("'{}' {}{}", tensor.name, name_of(tensor.dtype),
                     to_string(std::span(tensor.shape)));
}

std::string millions(int64_t count) { return fmt::format("{:.2f}", count / 1e6); }

}  // namespace edgewise
