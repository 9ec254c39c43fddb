#include "formats/timings/tuning_cache.h"

#include "base/checksum.h"
#include "formats/timings/json.h"

namespace edgewise {
namespace {

constexpr JsonFormat kCacheFormat{"edgewise-tuning-cache", 1};

std::string checksum_of(const Json& models) { return to_hex(checksum(dump(models))); }

}  // namespace

std::string to_json(const TuningCache& cache) {
  return dump(kCacheFormat.document({{"checksum", checksum_of(cache)}, {"models", cache}}), 1) +
         '\n';
}

TuningCache parse_tuning_cache(std::string_view json) {
  Json document = in_context<InputError>("", [&] { return kCacheFormat.parse(json); });
  const Json models = document["models"];
  require<InputError>(models.is_object() && document["checksum"] == checksum_of(models),
                      "it fails its checksum");
  TuningCache cache;
  for (const auto& [model, numbers] : models.items()) {
    for (const auto& [name, number] : numbers.items()) {
      require<InputError>(number.is_number() && number > 0, "it holds something other than times");
      cache[model][name] = number.get<double>();
    }
  }
  return cache;
}

}  // namespace edgewise
