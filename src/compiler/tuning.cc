#include "compiler/tuning.h"

#include "backends/cpu/machine.h"
#include "base/checksum.h"
#include "exec/timing.h"
#include "formats/timings/tuning_cache.h"
#include "plan/tuner.h"
#include "session/cache_folder.h"
#include "session/notice.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// The part of a cache file that belongs to one model on one machine.
class CacheFile {
 public:
  CacheFile(const CompileOptions& options, std::string section)
      : on_notice_(options.on_notice),
        is_ours_(options.tune_cache.empty()),
        section_(std::move(section)) {
    if (!is_ours_) {
      path_ = options.tune_cache;
    } else if (const fs::path folder = cache_folder(); !folder.empty()) {
      path_ = folder / fmt::format("tuning-{}.json", to_hex(checksum(section_)));
    }
  }

  Measurements load() {
    try {
      TuningCache cache = read();
      if (!cache.empty() && !cache.contains(section_)) {
        tell("holds timings of other models or machines; measuring afresh");
      }
      return cache[section_];
    } catch (const Error& error) {
      // The user may have named some other file by mistake.
      tell(fmt::format("is ignored{}: {}", is_ours_ ? "" : " and left as it is", error.what()));
      is_damaged_ = true;
      return {};
    }
  }

  void save(const Measurements& measurements) const {
    if (path_.empty() || (is_damaged_ && !is_ours_)) return;
    try {
      TuningCache cache = is_damaged_ ? TuningCache() : read();
      cache[section_] = measurements;
      std::error_code ignored;
      fs::create_directories(path_.parent_path(), ignored);
      write_file(path_, to_json(cache));
    } catch (const Error& error) {
      tell(fmt::format("is not updated: {}", error.what()));
    }
  }

 private:
  TuningCache read() const {
    std::error_code ignored;
    if (!fs::exists(path_, ignored)) return {};
    const Bytes file = map_file(path_);
    return file.size == 0 ? TuningCache() : parse_tuning_cache(file.text());
  }

  void tell(std::string_view text) const {
    notify(on_notice_, fmt::format("the tuning cache {} {}", path_.string(), text));
  }

  const NoticeHandler& on_notice_;
  bool is_ours_;
  bool is_damaged_ = false;
  std::string section_;
  fs::path path_;
};

std::string choices_of(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.program.steps) text += step.kernel + to_string(step.attributes());
  return text;
}

}  // namespace

Plan tune_with_cache(const Graph& graph, uint64_t fingerprint, const Backend& backend,
                     const PlanOptions& plan_options, const CompileOptions& options) {
  const Target target = backend.target();
  CacheFile cache(options, fmt::format("model {}, {} kernel set {}, {}", to_hex(fingerprint),
                                       target.cpu, target.kernel_set, cpu::processor_name()));
  const Measurements known = cache.load();
  Measurements measurements = known;
  Tuned tuned =
      tune(graph, backend, plan_options, {options.tune_seconds, options.on_progress}, measurements);
  if (measurements != known) cache.save(measurements);
  if (tuned.untimed > 0) {
    notify(options.on_notice,
           fmt::format("the time ran out before {} kinds of node were tuned; compile again to go "
                       "on, or allow more with --tune-seconds",
                       tuned.untimed));
  } else if (tuned.unraced) {
    notify(options.on_notice,
           "the time ran out before the tuned plan was checked, so the untuned one is kept; "
           "compile again to go on, or allow more with --tune-seconds");
  }
  return std::move(tuned.plan);
}

Plan tune_devices_with_cache(uint64_t fingerprint, std::span<const Device* const> devices,
                             const Backend* cpu, const CompileOptions& options,
                             const std::function<Plan(Tuning*)>& make) {
  constexpr double kRaceShare = 0.1;
  std::string section = fmt::format("model {}", to_hex(fingerprint));
  for (const Device* device : devices) {
    section += fmt::format(", {} ({})", device->info().name, device->info().detail);
  }
  CacheFile cache(options, section);
  const Measurements known = cache.load();
  Measurements measurements = known;
  Tuning tuning{{(1 - kRaceShare) * options.tune_seconds, options.on_progress}, measurements};
  Plan plan = make(&tuning);
  if (cpu != nullptr) {
    Plan untuned = make(nullptr);
    const std::string race = "race " + to_hex(checksum(choices_of(plan)));
    if (!measurements.contains(race)) {
      measurements[race] = time_ratio(with_packed_weights(untuned), with_packed_weights(plan), *cpu,
                                      1, 1000 * kRaceShare * options.tune_seconds, devices)
                               .value_or(1);
    }
    if (measurements[race] > 1) plan = std::move(untuned);
  }
  if (measurements != known) cache.save(measurements);
  return plan;
}

}  // namespace edgewise
