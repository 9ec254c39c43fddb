#include "report/plan_table.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "report/table.h"

namespace edgewise {
namespace {

using Json = nlohmann::json;

std::string text_of(const Json& object, const char* key) { return object.at(key); }

std::string shape_of(const Json& object) {
  std::vector<int64_t> shape;
  for (const Json& size : object.at("shape")) {
    shape.push_back(size.is_null() ? kDynamic : size.get<int64_t>());
  }
  return to_string(shape);
}

std::string millions(const Json& object, const char* key) {
  return fmt::format("{:.2f}", object.at(key).get<double>() / 1e6);
}

std::string interface_lines(const Json& tensors, std::string_view role) {
  std::string text;
  for (const Json& tensor : tensors) {
    text += fmt::format("{:<8} '{}' {}{}\n", role, without_controls(text_of(tensor, "name")),
                        text_of(tensor, "dtype"), shape_of(tensor));
  }
  return text;
}

/// The first source node, and how many more were merged with it.
std::string sources_of(const Json& step) {
  const Json& nodes = step.at("nodes");
  if (nodes.empty()) return "";
  const std::string first = nodes.front();
  return nodes.size() == 1 ? first : fmt::format("{} +{}", first, nodes.size() - 1);
}

/// The kernel. Its runtime and precision are mentioned only where they are not the usual ones.
std::string kernel_of(const Json& step) {
  std::string text = text_of(step, "kernel");
  const std::string runtime = text_of(step, "runtime");
  const std::string precision = text_of(step, "precision");
  if (runtime != "cpu") text = fmt::format("{}:{}", runtime, text);
  if (precision != "float32") text += fmt::format(" ({})", precision);
  return text;
}

std::string step_table(const Json& steps) {
  Table table({{"#", Align::kRight},
               {"kernel"},
               {"output"},
               {"MMAC", Align::kRight},
               {"MB", Align::kRight},
               {"est. ms", Align::kRight},
               {"source nodes"}});
  size_t index = 0;
  for (const Json& step : steps) {
    table.add_row({std::to_string(index++), kernel_of(step), shape_of(step), millions(step, "macs"),
                   millions(step, "bytes"),
                   fmt::format("{:.3f}", step.at("estimated_ms").get<double>()), sources_of(step)});
  }
  return table.text();
}

std::string total_lines(const Json& plan) {
  size_t copies = 0;
  double estimated_ms = 0;
  for (const Json& step : plan.at("steps")) {
    copies += step.at("copy").get<bool>() ? 1 : 0;
    estimated_ms += step.at("estimated_ms").get<double>();
  }
  return fmt::format(
      "steps    {}, of which {} only copy\n"
      "work     {} MMAC, an estimated {:.3f} ms on one thread with {} kernels\n"
      "memory   arena {} MB (peak live {} MB), scratch {} MB, weights {} MB\n",
      plan.at("steps").size(), copies, millions(plan, "macs"), estimated_ms, text_of(plan, "cpu"),
      millions(plan, "arena_bytes"), millions(plan, "peak_live_bytes"),
      millions(plan, "scratch_bytes"), millions(plan, "weight_bytes"));
}

}  // namespace

std::string plan_table(std::string_view plan_json) {
  try {
    const Json plan = Json::parse(plan_json);
    return fmt::format("{}{}\n{}\n{}", interface_lines(plan.at("inputs"), "input"),
                       interface_lines(plan.at("outputs"), "output"), step_table(plan.at("steps")),
                       total_lines(plan));
  } catch (const Json::exception& error) {
    fail("not a plan: {}", error.what());
  }
}

}  // namespace edgewise
