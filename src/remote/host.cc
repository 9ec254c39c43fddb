#include "edgewise/host.h"

#include "edgewise/system.h"
#include "remote/deployer.h"
#include "remote/local.h"
#include "remote/remote_machine.h"

namespace edgewise {
namespace remote {
namespace {

class LocalHost final : public Host {
 public:
  std::vector<DeviceInfo> devices() override { return edgewise::devices(); }

  void compile(const std::filesystem::path& model, const std::filesystem::path& output,
               const CompileOptions& options) override {
    edgewise::compile(model, output, options);
  }

  std::unique_ptr<HostedSession> open_session(const std::filesystem::path& model,
                                              const SessionOptions& options) override {
    return open_local_session(model, options);
  }

  std::unique_ptr<HostedGenerator> open_generator(const std::filesystem::path& model,
                                                  const GeneratorOptions& options) override {
    return open_local_generator(model, options);
  }

  int64_t peak_memory_bytes() override { return edgewise::peak_memory_bytes(); }
};

class RemoteHost final : public Host {
 public:
  RemoteHost(const Address& address, const HostOptions& options) : link_(address, options) {}

  std::vector<DeviceInfo> devices() override { return link_.devices(); }

  void compile(const std::filesystem::path& model, const std::filesystem::path& output,
               const CompileOptions& options) override {
    CompileOptions for_device = options;
    if (options.cpus.empty() && options.profile.empty()) for_device.cpus = {deployer_.isa_for("")};
    compile_for(RemoteMachine(link_), model, output, for_device);
  }

  std::unique_ptr<HostedSession> open_session(const std::filesystem::path& model,
                                              const SessionOptions& options) override {
    return open_remote_session(deployer_, model, options);
  }

  std::unique_ptr<HostedGenerator> open_generator(const std::filesystem::path& model,
                                                  const GeneratorOptions& options) override {
    return open_remote_generator(deployer_, model, options);
  }

  int64_t peak_memory_bytes() override { return link_.call({}, kPeakMemory); }
  int64_t bytes_sent() const override { return link_.bytes_sent(); }

 private:
  Link link_;
  Deployer deployer_{link_};
};

}  // namespace
}  // namespace remote

std::unique_ptr<Host> open_host(std::string_view address, const HostOptions& options) {
  if (address.empty()) return std::make_unique<remote::LocalHost>();
  return std::make_unique<remote::RemoteHost>(remote::Address(address), options);
}

}  // namespace edgewise
