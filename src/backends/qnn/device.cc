// The runtime "dsp" as a session sees it. It needs no planner.
#include "backends/qnn/loaded_step.h"
#include "base/stopwatch.h"

namespace edgewise::qnn {
namespace {

constexpr std::string_view kEmulatedChip = "sm8650";

/// Calls `work` while no thread forks, and blames its failures on the device.
template <typename Work>
decltype(auto) on_device(const Work& work) {
  const std::shared_lock lock(Library::mutex());
  try {
    return work();
  } catch (const Error& error) {
    throw DeviceFailure(kRuntime, error.what());
  }
}

DeviceInfo describe(const Library& library) {
  const bool real = library.has_npu;
  return {.runtime = std::string(kRuntime),
          .name = real ? "Qualcomm Hexagon NPU" : "Qualcomm HTP emulator",
          .family = real ? chip_name() : std::string(kEmulatedChip),
          .detail = library.versions,
          .available = true,
          .emulated = !real};
}

class HtpProgram : public DeviceProgram {
 public:
  HtpProgram(const Program& program, std::map<size_t, LoadedStep> steps)
      : program_(program), steps_(std::move(steps)) {}
  ~HtpProgram() override {
    const std::shared_lock lock(Library::mutex());
    steps_.clear();
  }

  Outcome run(size_t first, std::span<const HostBuffers> buffers,
              std::span<double> milliseconds) override {
    on_device([&] {
      for (size_t i = 0; i < buffers.size(); ++i) {
        const Stopwatch stopwatch;
        steps_.at(first + i).run(buffers[i]);
        if (!milliseconds.empty()) milliseconds[i] = stopwatch.milliseconds();
      }
    });
    return Outcome::kDone;
  }

  std::string_view precision(size_t step) const override {
    return program_.steps[step].op.get<ops::Delegate>().precision;
  }

 private:
  const Program& program_;
  std::map<size_t, LoadedStep> steps_;
};

class HtpDevice : public Device {
 public:
  HtpDevice(const Library& library, DeviceOptions options)
      : library_(library), info_(describe(library)), options_(std::move(options)) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<DeviceProgram> load(const Program& program) const override {
    return on_device([&] {
      std::map<size_t, LoadedStep> steps;
      for (size_t i = 0; i < program.steps.size(); ++i) {
        const Step& step = program.steps[i];
        if (step.runtime == kRuntime) steps.try_emplace(i, library_, step, open(step, program));
      }
      return std::make_unique<HtpProgram>(program, std::move(steps));
    });
  }

 private:
  Owned<OrtSession> open(const Step& step, const Program& program) const {
    SessionSettings settings;
    std::string chip = info_.family;
    if (info_.emulated) {  // A real chip says what it is.
      settings.provider["soc_model"] = std::to_string(step.op.get<ops::Delegate>().soc_model);
      chip = "emulated " + settings.provider["soc_model"];
    }
    // The plug-in knows the other profiles by our names, and its default leaves the clocks alone.
    if (options_.perf_profile.name != "system_settings") {
      settings.provider["htp_performance_mode"] = options_.perf_profile.name;
    }
    if (const std::string_view path = environment_variable("EDGEWISE_QNN_PROFILE"); !path.empty()) {
      settings.provider["profiling_level"] = "detailed";
      settings.provider["profiling_file_path"] = path;
      // A context holds the probes only if it was compiled with them.
      chip += " profiled";
    }
    return open_cached(library_, model_of(step, program), settings, chip, options_);
  }

  const Library& library_;
  DeviceInfo info_;
  DeviceOptions options_;
};

std::unique_ptr<Device> open_htp(const DeviceOptions& options) {
  const std::shared_lock lock(Library::mutex());
  return std::make_unique<HtpDevice>(Library::get(), options);
}

}  // namespace

Driver driver() {
  return {.name = kRuntime,
          .open = open_htp,
          .aliases = {"npu", "aip"},
          .kernel_set = 2,
          .family_option = &CompileOptions::soc,
          .family_flag = "--soc"};
}

}  // namespace edgewise::qnn
