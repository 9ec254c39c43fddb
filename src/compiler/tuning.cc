#include "compiler/planning.h"

#include "base/checksum.h"
#include "base/notice.h"
#include "formats/timings/tuning_cache.h"

namespace edgewise {
namespace {

/// Names the part of a cache file that belongs to one model on one machine.
std::string section_name(uint64_t fingerprint, const TargetMachine& machine,
                         const Platform& platform) {
  std::string name = "model " + to_hex(fingerprint);
  for (const Device* device : platform.devices) {
    name += fmt::format(", {} ({})", device->info().name, device->info().detail);
  }
  if (!platform.devices.empty()) return name;
  const Target target = platform.cpu->target();
  return fmt::format("{}, {} kernel set {}, {}", name, target.cpu, target.kernel_set,
                     machine.processor_name());
}

TuningCache read_cache(const std::filesystem::path& path) {
  std::error_code ignored;
  const Bytes file = std::filesystem::exists(path, ignored) ? read_file(path) : Bytes();
  return file.size == 0 ? TuningCache() : parse_tuning_cache(file.text());
}

}  // namespace

Plan tune_with_cache(const std::function<Plan(const PlanOptions&)>& make,
                     const PlanOptions& plan_options, const TargetMachine& machine,
                     const Platform& platform, uint64_t fingerprint, double seconds,
                     const CompileOptions& options) {
  const std::string section = section_name(fingerprint, machine, platform);
  std::filesystem::path path = options.tune_cache;
  const bool is_ours = path.empty();
  if (is_ours && !cache_folder().empty()) {
    path = cache_folder() / fmt::format("tuning-{}.json", to_hex(checksum(section)));
  }
  const auto tell = [&](std::string_view text, std::string_view reason = {}) {
    notify(options.on_notice, "the tuning cache {} {}{}", path.string(), text, reason);
  };

  std::optional<TuningCache> cache;
  try {
    cache = read_cache(path);
  } catch (const Error& error) {
    // The user may have named some other file by mistake.
    tell(is_ours ? "is ignored: " : "is ignored and left as it is: ", error.what());
  }
  if (cache && !cache->empty() && !cache->contains(section)) {
    tell("holds timings of other models or machines; measuring afresh");
  }
  const Measurements known = cache ? (*cache)[section] : Measurements();

  Measurements measurements = known;
  const std::unique_ptr<Measurer> measurer = machine.measurer(platform);
  Tuned tuned = tune(make, plan_options, {*measurer, measurements, seconds, options.on_progress});

  if (measurements != known && !path.empty() && (cache || is_ours)) {
    try {
      // Another compile may have added to the file meanwhile.
      TuningCache latest = cache ? read_cache(path) : TuningCache();
      latest[section] = measurements;
      std::error_code ignored;
      std::filesystem::create_directories(path.parent_path(), ignored);
      write_file(path, to_json(latest));
    } catch (const Error& error) {
      tell("is not updated: ", error.what());
    }
  }
  if (tuned.untimed > 0 || tuned.unraced) {
    notify(options.on_notice,
           "the time ran out before {}; compile again to go on, or allow more with --tune-seconds",
           tuned.untimed > 0 ? fmt::format("{} kinds of node were tuned", tuned.untimed)
                             : "the tuned plan was checked, so the untuned one is kept");
  }
  return std::move(tuned.plan);
}

}  // namespace edgewise
