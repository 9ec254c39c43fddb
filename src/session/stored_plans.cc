#include "session/model.h"

#include "exec/executor.h"

namespace edgewise {
namespace {

bool device_suits(const RuntimeTarget& planned, const Device* device) {
  const Driver& driver = driver_of(*device);
  return planned.runtime == driver.name && planned.kernel_set == driver.kernel_set &&
         (driver.runs_any_family || planned.family == device->info().family);
}

bool suits(const Program& program, const cpu::Isa& planned, const Platform& platform) {
  for (const Step& step : program.steps) {
    if (step.runtime != kCpu) continue;
    if (!platform.has_cpu && !program.fallbacks.empty()) return false;
    // Quantized weights are packed for an extension of the instruction set.
    if (step.op.is(Op::kQLinear, Op::kQConv) && planned.dot_form != platform.isa->dot_form)
      return false;
  }
  return true;
}

bool meets_memory_limit(const Program& program, const Platform& platform) {
  if (platform.memory_limit == 0 || program.symbols != nullptr) return true;
  validate(program);
  return working_bytes(program, platform.cpu, platform.threads) <= platform.memory_limit;
}

}  // namespace

bool serves(const StageLinks& links, const Symbols* symbols, const StageRequest& request) {
  return links.junction == request.junction() && (symbols == nullptr || request.refusal.empty()) &&
         StageMatcher().admits(links, symbols, request.arguments);
}

std::optional<Stage> find_stored_plan(const container::Reader& container,
                                      const StageRequest& request, const Platform& platform,
                                      TransformedWeights& made) {
  const int64_t kernel_set = platform.cpu->target().kernel_set;
  const CpuPrecision compiled = container.settings().precision;
  for (const cpu::Isa* isa : platform.isa->lineage()) {
    if (compiled != platform.precision &&
        isa->narrowest(compiled) != platform.isa->narrowest(platform.precision)) {
      continue;
    }
    for (size_t i = 0; i < container.plans().size(); ++i) {
      const container::StoredPlan& plan = container.plans()[i];
      if (plan.target.cpu != isa->name || plan.target.kernel_set != kernel_set ||
          !std::ranges::equal(plan.target.runtimes, platform.devices, device_suits) ||
          !serves(plan.links, plan.symbols.get(), request)) {
        continue;
      }
      auto [program, links] = container.stage(i);
      if (!suits(program, *isa, platform)) continue;
      transform_weights(program, *platform.cpu, made);
      if (!meets_memory_limit(program, platform)) continue;
      return Stage{std::make_shared<const Program>(std::move(program)), plan.fingerprint,
                   std::move(links)};
    }
  }
  return std::nullopt;
}

std::string describe_runtimes(const Platform& platform) {
  std::string text;
  for (const Device* device : platform.devices) text += device->info().runtime + ',';
  return platform.has_cpu ? text + "cpu" : text.substr(0, text.size() - 1);
}

std::string describe_missing(const container::Reader& container, const Platform& platform) {
  std::string text = platform.devices.empty() ? "" : describe_runtimes(platform) + " with ";
  text += platform.isa->name;
  if (platform.precision != container.settings().precision)
    text += fmt::format(" at the precision {}", name_of(platform.precision));
  if (platform.memory_limit > 0) {
    text += fmt::format(" within {} bytes on {} threads", platform.memory_limit, platform.threads);
  }
  const auto is_stale = [&](const container::StoredPlan& plan) {
    const Target& target = plan.target;
    return std::ranges::count(platform.isa->lineage(), target.cpu, &cpu::Isa::name) > 0 &&
           target.kernel_set != platform.cpu->target().kernel_set;
  };
  return std::ranges::any_of(container.plans(), is_stale) ? text + " from this release" : text;
}

std::string compile_flags(const Platform& platform, CpuPrecision compiled) {
  std::string flags = fmt::format("`--cpu {}", platform.isa->name);
  if (platform.precision != compiled)
    flags += fmt::format(" --precision {}", name_of(platform.precision));
  if (!platform.devices.empty()) flags += " --runtime " + describe_runtimes(platform);
  for (const Device* device : platform.devices) {
    const std::string_view flag = driver_of(*device).family_flag;
    if (!flag.empty()) flags += fmt::format(" {} {}", flag, device->info().family);
  }
  if (platform.memory_limit == 0) return flags + '`';
  // Compiling meets a limit for one thread, and each further one has scratch of its own.
  return fmt::format("{} --memory-limit {}`{}", flags, platform.memory_limit,
                     platform.threads > 1 ? ", less the scratch of the other threads" : "");
}

}  // namespace edgewise
