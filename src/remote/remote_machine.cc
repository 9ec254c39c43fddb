#include "remote/remote_machine.h"

#include <set>

#include "formats/container/container.h"
#include "remote/scratch.h"

namespace edgewise::remote {
namespace {

/// A GPU or an NPU of the device. Only the runner can load programs on it.
class DescribedDevice final : public Device {
 public:
  explicit DescribedDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceProgram> load(const Program& /*program*/) const override {
    fail<SystemError>("{} is not on this machine", info_.name);
  }

 private:
  DeviceInfo info_;
};

/// Has the runner's LocalMeasurer take the times. Single steps run on made-up weights, and each
/// buffer of a whole program's weights is sent once.
class RemoteMeasurer final : public Measurer {
 public:
  RemoteMeasurer(Link& link, const Platform& platform, bool has_cpu)
      : remote_(link, {}), has_cpu_(has_cpu), cpus_(link.processor().cpus) {
    for (const Device* device : platform.devices) runtimes_.push_back(device->info().runtime);
    remote_.call(kOpenMeasurer, std::string(platform.isa->name), platform.precision, runtimes_);
  }

  bool has(std::string_view runtime) const override {
    return runtime == kCpu ? has_cpu_ : std::ranges::count(runtimes_, runtime) > 0;
  }
  int cpus() const override { return cpus_; }

  Times time_steps(std::span<const Step> steps, const Target& target, int64_t weight_bytes,
                   double milliseconds) override {
    Program program{target};
    for (const Step& step : steps) program.steps.push_back(at_typical_sizes(step));
    return remote_.call(kTimeSteps, pack({&program, 1}), weight_bytes, milliseconds);
  }

  std::optional<double> time_ratio(const Program& a, const Program& b, int threads,
                                   double milliseconds) override {
    return remote_.call(kTimeRatio, pack(std::array{a, b}), threads, milliseconds);
  }

  std::vector<Times> profile(std::span<const Program> programs, int threads,
                             double milliseconds) override {
    return remote_.call(kProfile, pack(programs), threads, milliseconds);
  }

 private:
  PackedPrograms pack(std::span<const Program> programs) {
    PackedPrograms packed;
    std::vector<Plan> plans;
    std::map<Name, std::string_view> unsent;
    for (const Program& program : programs) {
      plans.push_back({program});
      std::vector<Name>& names = packed.weights.emplace_back();
      for (const Bytes& weights : program.weights) {
        names.push_back(ContentName(weights.text()).text());
        if (sent_.insert(names.back()).second) unsent.emplace(names.back(), weights.text());
      }
    }
    if (!unsent.empty()) remote_.call(kAddWeights, unsent);
    packed.container = container_in_memory([&](const std::filesystem::path& path) {
                         container::write(path, Graph(), plans, {});
                       }).text();
    return packed;
  }

  RemoteObject remote_;
  bool has_cpu_;
  int cpus_;
  std::vector<std::string> runtimes_;
  std::set<Name> sent_;
};

}  // namespace

std::string RemoteMachine::mention(std::string_view /*part*/) const { return link_.name(); }

std::string RemoteMachine::processor_name() const {
  const Processor& processor = link_.processor();
  return fmt::format("{} with {} CPUs in {} at {}", processor.name, processor.cpus, link_.model(),
                     link_.name());
}

bool RemoteMachine::runs(const cpu::Isa& isa) const {
  return std::ranges::count(link_.processor().isas, isa.name) > 0;
}

std::unique_ptr<Device> RemoteMachine::open_device(const Driver& driver, bool /*is_timed*/) const {
  const DeviceInfo& info = link_.device(driver.name);
  return info.available ? std::make_unique<DescribedDevice>(info) : nullptr;
}

std::unique_ptr<Measurer> RemoteMachine::measurer(const Platform& platform) const {
  return std::make_unique<RemoteMeasurer>(link_, platform, runs(*platform.isa));
}

}  // namespace edgewise::remote
