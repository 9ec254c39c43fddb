#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "base/file.h"
#include "formats/timings/profile_fields.h"

namespace edgewise {
namespace {

constexpr double kLongestMs = 1e12;

/// Profiles of earlier releases lack these.
bool is_optional(std::string_view field) {
  return field == "device_bytes" || field == "fallbacks" || field == "sizes";
}

/// Stricter than Json::get(), and its errors say which field is at fault.
template <typename T>
void read(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, double>) {
    require(json.is_number() || json.is_null(), "expected a number");
    value = json.is_null() ? NAN : json.get<double>();  // JSON writes NaN and infinity as null.
  } else if constexpr (std::is_same_v<T, int64_t>) {
    require(json.is_number_integer() && json.get_to(value) >= 0, "expected a count");
  } else if constexpr (std::is_same_v<T, bool>) {
    require(json.is_boolean(), "expected true or false");
    json.get_to(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(json.is_string(), "expected text");
    json.get_to(value);
  } else if constexpr (std::is_same_v<T, DType>) {
    const auto dtype = std::ranges::find_if(kAllDTypes, [&](DType t) { return json == Json(t); });
    require(dtype != kAllDTypes.end(), "expected an element type");
    value = *dtype;
  } else if constexpr (std::ranges::range<T>) {
    require(json.is_array(), "expected a list");
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    require(json.is_object(), "expected an object");
    for_each_field(value, [&](const char* name, auto& field) {
      if (!json.contains(name) && is_optional(name)) return;
      require(json.contains(name), "\"{}\" is missing", name);
      in_context(name, [&] { read(json[name], field); });
    });
  }
}

bool is_time(double ms) { return ms >= 0 && ms <= kLongestMs; }

void check(const PlanSummary& plan) {
  for (const StepSummary& step : plan.steps) {
    require(
        std::abs(step.estimated_ms) <= kLongestMs && is_time(step.modelled_ms) && step.tiles > 0,
        "a step's estimate is out of range");
  }
  for (const ArenaBuffer& buffer : plan.buffers) {
    require(buffer.first_step <= buffer.last_step && buffer.last_step < std::ssize(plan.steps) &&
                buffer.bytes <= plan.arena_bytes - buffer.offset,
            "a buffer lies outside the plan");
  }
}

void check(const PlanProfile& profile) {
  check(profile.plan);
  const auto has_a_time_for_each_run = [&](const std::vector<double>& times) {
    return times.size() == profile.total_ms.size() && std::ranges::all_of(times, is_time);
  };
  require(!profile.total_ms.empty() && has_a_time_for_each_run(profile.total_ms) &&
              profile.step_ms.size() == profile.plan.steps.size() &&
              std::ranges::all_of(profile.step_ms, has_a_time_for_each_run),
          "its times do not match its steps and runs");
}

void check(const Profile& profile) {
  require(!profile.plans.empty(), "it holds no run");
  for (const PlanProfile& plan : profile.plans) check(plan);
  const Machine& machine = profile.machine;
  const auto is_rate = [](double rate) { return rate > 0 && std::isfinite(rate); };
  require(profile.threads > 0 && is_rate(machine.gmacs_per_second) &&
              is_rate(machine.cache_gb_per_second) && is_rate(machine.memory_gb_per_second) &&
              std::ranges::all_of(profile.load, is_time, &LoadPhase::ms),
          "a figure of its machine or its loading is out of range");
}

template <typename T>
T checked(const Json& json) {
  T value;
  read(json, value);
  check(value);
  return value;
}

}  // namespace

Summary summarize(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const auto at = [&](double fraction) {
    const double position = fraction * (samples.size() - 1);
    return std::lerp(samples[static_cast<size_t>(position)],
                     samples[static_cast<size_t>(std::ceil(position))],
                     position - std::floor(position));
  };
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  return {samples.size(), samples.front(), at(0.1), at(0.5), at(0.9), samples.back(), mean};
}

PlanSummary parse_plan(std::string_view json) {
  return in_context<InputError>("", [&] {
    check_json_depth(json);
    return checked<PlanSummary>(Json::parse(json, nullptr, false));
  });
}

Profile parse_profile(std::string_view json) {
  return in_context<InputError>("", [&] { return checked<Profile>(kProfileFormat.parse(json)); });
}

std::filesystem::path profile_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_directory(path, ignored) ? path / kProfileFileName : path;
}

Profile read_profile(const std::filesystem::path& path) {
  const std::filesystem::path file = profile_file(path);
  try {
    return in_context<InputError>("", [&] { return parse_profile(map_file(file).text()); });
  } catch (const InputError& error) {
    fail<InputError>("{}: not a usable profile: {}; take one with `edgewise run --profile`",
                     file.string(), error.what());
  }
}

}  // namespace edgewise
