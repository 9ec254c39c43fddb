#include "formats/timings/profile_json.h"

#include <cmath>

#include "base/dtype.h"
#include "base/file.h"
#include "formats/timings/document.h"

namespace edgewise {
namespace {

using timings::Json;

constexpr timings::Format kFormat{"edgewise-profile", 1};
constexpr double kLongestMs = 1e12;

// Each record lists its fields once, for reading and writing alike.
#define FIELD(name) visit(#name, record.name)

template <typename T, typename Visit>
void for_each_field(T& record, const Visit& visit) {
  using Record = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Record, TensorInfo>) {
    FIELD(name), FIELD(dtype), FIELD(shape);
  } else if constexpr (std::is_same_v<Record, ArenaBuffer>) {
    FIELD(offset), FIELD(bytes), FIELD(first_step), FIELD(last_step);
  } else if constexpr (std::is_same_v<Record, RunnerUpSummary>) {
    FIELD(kernel), FIELD(layout), FIELD(estimated_ms), FIELD(conversion_ms), FIELD(measured);
  } else if constexpr (std::is_same_v<Record, StepSummary>) {
    FIELD(kernel), FIELD(op), FIELD(runtime), FIELD(precision), FIELD(nodes), FIELD(copy);
    FIELD(shape), FIELD(layout), FIELD(tiles), FIELD(joins_previous), FIELD(macs), FIELD(bytes);
    FIELD(key), FIELD(estimated_ms), FIELD(modelled_ms), FIELD(measured), FIELD(runners_up);
  } else if constexpr (std::is_same_v<Record, PlanSummary>) {
    FIELD(fingerprint), FIELD(cpu), FIELD(kernel_set), FIELD(arena_bytes), FIELD(peak_live_bytes);
    FIELD(scratch_bytes), FIELD(weight_bytes), FIELD(macs), FIELD(inputs), FIELD(outputs);
    FIELD(steps), FIELD(buffers), FIELD(device_bytes), FIELD(fallbacks);
  } else if constexpr (std::is_same_v<Record, PlanProfile>) {
    FIELD(plan), FIELD(runs), FIELD(total_ms), FIELD(step_ms), FIELD(input_checksum);
    FIELD(output_samples);
  } else if constexpr (std::is_same_v<Record, LoadPhase>) {
    FIELD(name), FIELD(ms);
  } else if constexpr (std::is_same_v<Record, Machine>) {
    FIELD(name), FIELD(gmacs_per_second), FIELD(cache_gb_per_second), FIELD(memory_gb_per_second);
  } else {
    FIELD(model), FIELD(threads), FIELD(machine), FIELD(load), FIELD(plans);
  }
}

#undef FIELD

/// Profiles of releases that had only the CPU lack these.
bool is_optional(std::string_view field) { return field == "device_bytes" || field == "fallbacks"; }

template <typename T>
constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <typename T>
Json write(const T& value) {
  if constexpr (kIsScalar<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, DType>) {
    return name_of(value);
  } else if constexpr (std::ranges::range<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else {
    Json object = Json::object();
    for_each_field(value,
                   [&](const char* name, const auto& field) { object[name] = write(field); });
    return object;
  }
}

template <typename T>
void read(const Json& json, T& value) {
  const auto expect = [](bool holds, std::string_view what) {
    require(holds, "expected {}", what);
  };
  if constexpr (std::is_same_v<T, double>) {
    expect(json.is_number() || json.is_null(),
           "a number");  // JSON writes NaN and infinity as null.
    value = json.is_null() ? NAN : json.get<double>();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    expect(json.is_number_integer() && json.get<int64_t>() >= 0, "a count");
    value = json.get<int64_t>();
  } else if constexpr (kIsScalar<T>) {
    constexpr bool kIsBool = std::is_same_v<T, bool>;
    expect(kIsBool ? json.is_boolean() : json.is_string(), kIsBool ? "true or false" : "text");
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, DType>) {
    const auto dtype =
        std::ranges::find_if(kAllDTypes, [&](DType t) { return json == name_of(t); });
    expect(dtype != kAllDTypes.end(), "an element type");
    value = *dtype;
  } else if constexpr (std::ranges::range<T>) {
    expect(json.is_array(), "a list");
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    expect(json.is_object(), "an object");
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

}  // namespace

std::string to_json(const PlanSummary& plan) { return timings::dump(write(plan), 2); }

std::string to_json(const Profile& profile) {
  Json document = kFormat.new_document();
  document.update(write(profile));
  return timings::dump(document) + '\n';
}

PlanSummary parse_plan(std::string_view json) {
  check_json_depth(json);
  PlanSummary plan;
  read(Json::parse(json, nullptr, false), plan);
  check(plan);
  return plan;
}

Profile parse_profile(std::string_view json) {
  Profile profile;
  read(kFormat.parse(json), profile);
  require(!profile.plans.empty(), "it holds no run");
  for (const PlanProfile& plan : profile.plans) check(plan);
  const Machine& machine = profile.machine;
  const auto is_rate = [](double rate) { return rate > 0 && std::isfinite(rate); };
  require(profile.threads > 0 && is_rate(machine.gmacs_per_second) &&
              is_rate(machine.cache_gb_per_second) && is_rate(machine.memory_gb_per_second) &&
              std::ranges::all_of(profile.load, is_time, &LoadPhase::ms),
          "a figure of its machine or its loading is out of range");
  return profile;
}

std::filesystem::path profile_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? path / kProfileFileName : path;
}

Profile read_profile(const std::filesystem::path& path) {
  const std::filesystem::path file = profile_file(path);
  try {
    return parse_profile(map_file(file).text());
  } catch (const Error& error) {
    fail("{}: not a usable profile: {}; take one with `edgewise run --profile`", file.string(),
         error.what());
  }
}

}  // namespace edgewise
