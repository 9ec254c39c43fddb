#include "session/stored_plans.h"

#include <numeric>

#include "exec/validate.h"
#include "exec/working_memory.h"
#include "ops/quantized.h"
#include "session/arguments.h"

namespace edgewise {
namespace {

bool device_suits(const RuntimeTarget& planned, const Device* device) {
  RuntimeTarget own = target_of(*device);
  // Every GPU runs the plans of every family, if not as fast as its own.
  if (own.runtime == "gpu") own.family = planned.family;
  return planned == own;
}

bool suits(const Program& program, const Aim& aim, const Backend& backend) {
  const auto on_cpu = [&](const auto& is_it) {
    return std::ranges::any_of(
        program.steps, [&](const Step& step) { return step.runtime == kCpu && is_it(step); });
  };
  if (program.target.cpu != aim.isa.name &&
      on_cpu([](const Step& step) { return step.op.as<ops::QConvolution>() != nullptr; })) {
    return false;
  }
  if (!aim.lineup.has_cpu && !program.fallbacks.empty() &&
      on_cpu([](const Step&) { return true; })) {
    return false;
  }
  if (aim.limit.bytes == 0) return true;
  validate(program);
  return working_bytes(program, &backend, aim.limit.threads) <= aim.limit.bytes;
}

}  // namespace

StoredPlans::StoredPlans(const Bytes& file, const Backend& backend)
    : backend_(backend),
      reader_(file),
      settings_(reader_.settings()),
      source_(reader_.source()),
      targets_(reader_.targets()) {}

std::optional<Stage> StoredPlans::find(const Shapes& shapes, const Aim& aim) const {
  const int64_t kernel_set = backend_.target().kernel_set;
  for (const std::string_view cpu : {aim.isa.name, aim.isa.base}) {
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Target& target = targets_[i];
      if (target.cpu != cpu || target.kernel_set != kernel_set ||
          !std::ranges::equal(target.runtimes, aim.lineup.devices, device_suits) ||
          !has_shapes(i, shapes)) {
        continue;
      }
      auto program = std::make_shared<const Program>(reader_.program(i));
      if (!suits(*program, aim, backend_)) continue;
      std::vector<size_t> reads(program->inputs.size());
      std::iota(reads.begin(), reads.end(), 0);
      return Stage{std::move(program), source_ ? source_->fingerprints[i] : settings_.fingerprint,
                   std::move(reads)};
    }
  }
  return std::nullopt;
}

bool StoredPlans::has_shapes(size_t index, const Shapes& shapes) const {
  if (!source_) return true;
  const std::vector<TensorInfo> planned = reader_.inputs(index);
  const auto is_alike = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && a.dtype == b.dtype;
  };
  return std::ranges::equal(planned, source_->inputs, is_alike) && shapes_of(planned) == shapes;
}

bool StoredPlans::has_shapes(const Shapes& shapes) const {
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (has_shapes(i, shapes)) return true;
  }
  return !source_;
}

std::string StoredPlans::describe_missing(const Aim& aim) const {
  std::string text(aim.isa.name);
  if (!aim.lineup.devices.empty()) text = fmt::format("{} with {}", aim.lineup.to_string(), text);
  if (aim.limit.bytes > 0) {
    text += fmt::format(" within {} bytes on {} threads", aim.limit.bytes, aim.limit.threads);
  }
  const int64_t kernel_set = backend_.target().kernel_set;
  const bool is_stale = std::ranges::count(targets_, kernel_set, &Target::kernel_set) == 0;
  return is_stale ? text + " from this release" : text;
}

std::string compile_flags(const Aim& aim) {
  std::string flags = fmt::format("--cpu {}", aim.isa.name);
  if (!aim.lineup.devices.empty()) flags += " --runtime " + aim.lineup.to_string();
  for (const Device* device : aim.lineup.devices) {
    const DeviceInfo& info = device->info();
    flags += fmt::format(" --{} {}", info.runtime == "gpu" ? "gpu" : "soc", info.family);
  }
  if (aim.limit.bytes > 0) flags += fmt::format(" --memory-limit {}", aim.limit.bytes);
  // Compiling meets a limit for one thread, and each further one has scratch of its own.
  const bool needs_margin = aim.limit.bytes > 0 && aim.limit.threads > 1;
  return fmt::format("`{}`{}", flags,
                     needs_margin ? ", less the scratch of the other threads" : "");
}

}  // namespace edgewise
