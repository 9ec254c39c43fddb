#include "backends/opencl/kernel.h"

namespace edgewise::opencl {

void Launch::define(std::string_view name, std::string_view value) {
  defines += fmt::format("#define {} {}\n", name, value);
}

void Launch::define(std::string_view name, int64_t value) { define(name, std::to_string(value)); }

void Launch::spread(int64_t items) {
  constexpr int64_t kGridWidth = 4096;
  const int64_t width = std::clamp<int64_t>(items, 1, kGridWidth);
  grid = {width, ceil_div(items, width), 1};
}

std::string_view source_of(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kSources[] = {
#include "sources.inc"
  };
  for (const auto& [file, text] : kSources) {
    if (file == name) return text;
  }
  fail<SystemError>("there is no OpenCL source '{}'", name);
}

Launch launch_of(std::string_view function, const Family& family, int lanes) {
  Launch launch{.function = function, .source = source_of(function), .group = family.groups[0]};
  launch.define("LANES", lanes);
  return launch;
}

Kernels kernels_of(const Family& family) {
  Kernels kernels;
  for (const auto add : {add_custom, add_elementwise, add_gemms, add_rows, add_windows}) {
    add(kernels, family);
  }
  return kernels;
}

Launches launches_for(const Kernels& kernels, const Step& step) {
  Launches launches = launches_in(kernels, step);
  if (step.hints.work_group.empty()) return launches;

  constexpr int64_t kLongestSide = 1024;
  const Ints& sides = step.hints.work_group;
  const auto is_odd = [](int64_t side) { return side < 1 || side > kLongestSide; };
  if (sides.size() != 2 || std::ranges::any_of(sides, is_odd)) return {};
  for (Launch& launch : launches) {
    if (!launch.teams) launch.group = {sides[0], sides[1]};
  }
  return launches;
}

}  // namespace edgewise::opencl
