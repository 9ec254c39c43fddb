#include "backends/cuda/kernel.h"

namespace edgewise::cuda {
namespace {

/// The text of the file in cu/ with this name and any extension.
std::string_view text_of(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kSources[] = {
#include "sources.inc"
  };
  for (const auto& [file, text] : kSources) {
    if (file == name) return text;
  }
  fail<SystemError>("there is no CUDA source '{}'", name);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels table = [] {
    Kernels all;
    for (const auto add : {add_attention, add_elementwise, add_gemms, add_rows, add_windows}) {
      add(all);
    }
    return all;
  }();
  return table;
}

std::string source_of(const Launch& launch, const std::vector<bool>& is_float16) {
  const auto type = [](bool is_half) { return is_half ? "Half" : "float"; };
  std::string source = fmt::format("#define Real {}\n{}", type(is_float16.back()), launch.defines);
  for (size_t i = 0; i + 1 < is_float16.size() && launch.function() == "elementwise"; ++i) {
    source += fmt::format("#define X{} {}\n", i, type(is_float16[i]));
  }
  for (const char* name : {"descriptors", "arguments", "hardware", "common", "operators"}) {
    source += text_of(name);
  }
  for (const std::string_view name : launch.files) source += text_of(name);
  return source;
}

bool has_formula(OpKind kind) {
  return text_of("operators").find(fmt::format("ARY({},", name_of(kind))) != std::string_view::npos;
}

bool starts_chunks(const Index& starts) {
  const auto is_whole = [](int distance) { return distance % kLanes == 0; };
  return is_whole(starts.offset) && std::ranges::all_of(starts.strides, is_whole);
}

}  // namespace edgewise::cuda
