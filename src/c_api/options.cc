#include <cmath>

#include "c_api/border.h"

using namespace edgewise;
using namespace edgewise::c_api;

namespace {

std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) {
    const std::string_view item = items.emplace_back(list.substr(0, list.find(',')));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return items;
}

GpuPrecision gpu_precision_named(std::string_view name) {
  if (name == "auto") return GpuPrecision::kAuto;
  if (name == "float32") return GpuPrecision::kFloat32;
  require<InputError>(name == "float16", "unknown GPU precision '{}'; use auto, float32 or float16",
                      name);
  return GpuPrecision::kFloat16;
}

CpuPrecision precision_named(std::string_view name) {
  using enum CpuPrecision;
  for (const CpuPrecision precision : {kFloat32, kFloat16, kBfloat16, kFast}) {
    if (name == name_of(precision)) return precision;
  }
  fail<InputError>("unknown precision '{}'; use float32, float16, bfloat16 or fast", name);
}

template <typename Change>
ew_status edit(ew_options* options, const Change& change) {
  return status_of([&] { change(*not_null(options, "options")); });
}

}  // namespace

ew_status ew_options_create(ew_options** options) {
  return status_of([&] {
    *not_null(options, "options") = nullptr;
    *options = new ew_options;
  });
}

void ew_options_destroy(ew_options* options) { delete options; }

ew_status ew_options_set_runtimes(ew_options* options, const char* list) {
  return edit(options, [&](ew_options& o) {
    o.session.runtimes = o.compile.runtimes = split_at_commas(not_null(list, "list"));
  });
}

ew_status ew_options_set_cpu(ew_options* options, const char* list) {
  return edit(options, [&](ew_options& o) {
    o.session.cpu = not_null(list, "list");
    o.compile.cpus = split_at_commas(list);
  });
}

ew_status ew_options_set_shape(ew_options* options, const char* input, const int64_t* shape,
                               int32_t rank) {
  return edit(options, [&](ew_options& o) {
    const std::span<const int64_t> sizes = shape_of(not_null(input, "input"), shape, rank);
    o.session.shapes[input] = {sizes.begin(), sizes.end()};
    o.compile.shapes[input] = o.session.shapes[input];
    o.compile.ranges.erase(input);
  });
}

ew_status ew_options_set_shape_range(ew_options* options, const char* input, const int64_t* least,
                                     const int64_t* most, int32_t rank) {
  return edit(options, [&](ew_options& o) {
    const std::span<const int64_t> lows = shape_of(not_null(input, "input"), least, rank);
    const std::span<const int64_t> highs = shape_of(input, most, rank);
    std::vector<SizeRange>& ranges = o.compile.ranges[input] = {};
    for (size_t i = 0; i < lows.size(); ++i) ranges.push_back({lows[i], highs[i]});
    o.compile.shapes.erase(input);
  });
}

ew_status ew_options_set_seed(ew_options* options, uint64_t seed) {
  return edit(options, [&](ew_options& o) { o.session.seed = o.sampling.seed = seed; });
}

ew_status ew_options_set_context(ew_options* options, int64_t tokens) {
  return edit(options, [&](ew_options& o) { o.context = tokens; });
}

ew_status ew_options_set_max_tokens(ew_options* options, int64_t tokens) {
  return edit(options, [&](ew_options& o) { o.sampling.max_tokens = tokens; });
}

ew_status ew_options_set_sampling(ew_options* options, double temperature, int64_t top_k,
                                  double top_p) {
  return edit(options, [&](ew_options& o) {
    o.sampling.temperature = temperature;
    o.sampling.top_k = top_k;
    o.sampling.top_p = top_p;
  });
}

ew_status ew_options_add_stop_token(ew_options* options, int32_t id) {
  return edit(options, [&](ew_options& o) { o.sampling.stop_tokens.push_back(id); });
}

ew_status ew_options_add_extra_output(ew_options* options, const char* tensor) {
  return edit(options, [&](ew_options& o) {
    o.session.extra_outputs.emplace_back(not_null(tensor, "tensor"));
    o.compile.extra_outputs = o.session.extra_outputs;
  });
}

ew_status ew_options_set_memory_limit(ew_options* options, int64_t bytes) {
  return edit(options, [&](ew_options& o) {
    require<ArgumentError>(bytes >= 0, "the memory limit must not be negative");
    o.session.memory_limit = o.compile.memory_limit = bytes;
  });
}

ew_status ew_options_set_notice_handler(ew_options* options, ew_notice_handler handler,
                                        void* context) {
  return edit(options, [&](ew_options& o) {
    const auto call = [=](std::string_view text) { handler(std::string(text).c_str(), context); };
    o.session.on_notice = o.compile.on_notice = handler != nullptr ? call : NoticeHandler();
  });
}

ew_status ew_options_set_threads(ew_options* options, int32_t threads) {
  return edit(options, [&](ew_options& o) { o.session.threads = threads; });
}

ew_status ew_options_set_perf_profile(ew_options* options, const char* name) {
  return edit(options, [&](ew_options& o) { o.session.perf_profile = not_null(name, "name"); });
}

ew_status ew_options_set_precision(ew_options* options, const char* name) {
  return edit(options, [&](ew_options& o) {
    o.compile.precision = o.session.precision = precision_named(not_null(name, "name"));
  });
}

ew_status ew_options_set_gpu_precision(ew_options* options, const char* name) {
  return edit(options, [&](ew_options& o) {
    o.session.gpu_precision = gpu_precision_named(not_null(name, "name"));
  });
}

ew_status ew_options_set_cache_dir(ew_options* options, const char* folder) {
  return edit(options, [&](ew_options& o) { o.session.cache_dir = not_null(folder, "folder"); });
}

ew_status ew_options_set_profile(ew_options* options, int32_t on) {
  return edit(options, [&](ew_options& o) { o.session.profile = on != 0; });
}

ew_status ew_options_set_tuning(ew_options* options, double seconds) {
  return edit(options, [&](ew_options& o) {
    require<ArgumentError>(std::isfinite(seconds) && seconds >= 0, "cannot tune for {} seconds",
                           seconds);
    o.compile.tune = seconds > 0;
    if (seconds > 0) o.compile.tune_seconds = seconds;
  });
}

ew_status ew_options_set_gpu(ew_options* options, const char* family) {
  return edit(options, [&](ew_options& o) { o.compile.gpu = not_null(family, "family"); });
}

ew_status ew_options_set_soc(ew_options* options, const char* name) {
  return edit(options, [&](ew_options& o) { o.compile.soc = not_null(name, "name"); });
}
