#include "compiler/compile_runtimes.h"

#include "session/cache_folder.h"
#include "session/notice.h"

namespace edgewise {
namespace {

/// Null unless one is here and of the `family` asked for, if any is.
std::unique_ptr<Device> find_device(const std::string& runtime, std::string_view family,
                                    const CompileOptions& options) {
  const auto tell = [handler = options.on_notice](std::string_view text) { notify(handler, text); };
  try {
    std::unique_ptr<Device> device = open_device(
        runtime, {.cache_folder = cache_folder(), .profile = options.tune, .notify = tell});
    if (family.empty() || device->info().family == family) return device;
  } catch (const Error&) {
    return nullptr;  // Compiling needs no device.
  }
  return nullptr;
}

}  // namespace

CompileRuntimes::CompileRuntimes(const RuntimeList& list, const CompileOptions& options)
    : choices_(1), has_cpu_(list.has_cpu) {
  for (const auto& [runtime, family] : {std::pair("gpu", options.gpu), {"dsp", options.soc}}) {
    require(family.empty() || std::ranges::count(list.devices, runtime) > 0,
            "'{}' is named for the runtime '{}'; list that runtime too", family, runtime);
  }
  for (const std::string& name : list.devices) {
    const std::string& family = name == "gpu" ? options.gpu : options.soc;
    const Device* device = devices_.emplace_back(find_device(name, family, options)).get();
    const bool is_real = device != nullptr && is_worth_timing(*device);
    if (list.is_auto && name == "dsp" && !is_real && family.empty()) continue;
    const Runtime* runtime =
        runtimes_
            .emplace_back(
                make_runtime(name, device != nullptr ? device->info().family : family, device))
            .get();
    if (options.tune && !is_real) {
      notify(options.on_notice,
             fmt::format("this machine has no such {}, so its plan is not tuned", name));
    }
    // With 'auto', a session races each of them alone.
    for (size_t i = 0, count = list.is_auto ? 1 : choices_.size(); i < count; ++i) {
      Choice choice = choices_[i];
      choice.runtimes.push_back(runtime);
      if (is_real) choice.devices.push_back(device);
      choices_.push_back(std::move(choice));
    }
  }
  if (!has_cpu_) choices_.erase(choices_.begin());
  std::ranges::stable_sort(choices_, std::greater<>(),
                           [](const Choice& c) { return c.runtimes.size(); });
}

}  // namespace edgewise
