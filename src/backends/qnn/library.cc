#include "backends/qnn/library.h"

#include <atomic>
#include <cstring>

#include "base/platform/files.h"
#include "base/platform/shared_library.h"
#include "base/platform/system.h"

namespace edgewise::qnn {
namespace {

constexpr std::string_view kProvider = "QNNExecutionProvider";

std::atomic<void (*)(std::string_view)> log_listener = nullptr;

void log(void* /*parameter*/, int /*severity*/, const char* /*category*/, const char* /*id*/,
         const char* /*location*/, const char* message) {
  if (const auto listener = log_listener.load()) listener(message);
}

platform::SharedLibrary load(const std::filesystem::path& path) {
  platform::SharedLibrary library(path);
  if (!library) fail<DeviceError>("cannot load {}: {}", path.filename().string(), library.error());
  return library;
}

/// What the library prints as it loads goes to stderr.
void load_quietly(const std::filesystem::path& path) {
  platform::with_output_as_errors([&] { const platform::SharedLibrary library(path); });
  load(path);  // It says why, if that has failed.
}

}  // namespace

const Library& Library::get() {
  // Never destroyed, since sessions may outlive static objects.
  static const Library* const library = new Library();
  return *library;
}

std::shared_mutex& Library::mutex() {
  static std::shared_mutex mutex;
  return mutex;
}

void Library::listen(void (*listener)(std::string_view)) { log_listener = listener; }

Library::Library() : installation(find_installation()) {
  // Microsoft's builds report their use over the network, and only this stops all of it.
  platform::set_default_variable("ORT_DISABLE_TELEMETRY", "1");
  const auto get_base =
      load(installation.onnxruntime).find<const ort::ApiBase* (*)()>("OrtGetApiBase");
  require<DeviceError>(get_base != nullptr, "{} is not ONNX Runtime",
                       installation.onnxruntime.string());
  const ort::ApiBase& base = *get_base();
  void* const* table = base.table(ort::kApiVersion);
  require<DeviceError>(table != nullptr, "{} is ONNX Runtime {}, and 1.{} or later is needed",
                       installation.onnxruntime.string(), base.version(), ort::kApiVersion);
  api = ort::Api::from(table);
  versions = fmt::format("{}, ONNX Runtime {}", installation.sdk(), base.version());

  // Whatever Qualcomm's code logs arrives as verbose. How much it logs is up to each session.
  check(api.CreateEnvWithCustomLogger(log, nullptr, ort::kLogVerbose, "edgewise", &environment_));
  in_context(fmt::format("cannot load {}", installation.plugin().string()), [&] {
    check(api.RegisterExecutionProviderLibrary(environment_, kProvider.data(),
                                               installation.plugin().string().c_str()));
  });
  choose_device();
  check(api.CreateCpuMemoryInfo(ort::kDeviceAllocator, ort::kDefaultMemory, &host_memory));
}

void Library::choose_device() {
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  check(api.GetEpDevices(environment_, &devices, &count));
  for (const OrtEpDevice* device : std::span(devices, count)) {
    if (has_npu || api.EpDevice_EpName(device) != kProvider) continue;
    device_ = device;
    has_npu = api.HardwareDevice_Type(api.EpDevice_Device(device)) == ort::kNpu;
  }
#if defined(__x86_64__)
  const bool usable = device_ != nullptr;
#else
  const bool usable = has_npu;  // Only the libraries for x86-64 hold the emulator.
#endif
  require<DeviceError>(usable, "Qualcomm's plug-in finds no Hexagon NPU on this machine");
}

Owned<OrtSession> Library::open(std::string_view model, SessionSettings settings) const {
  // The emulator prints a line as it loads.
  if (!has_npu) std::call_once(htp_loaded_, load_quietly, installation.htp());
  settings.provider["backend_path"] = installation.htp().string();
  settings.provider["offload_graph_io_quantization"] = "0";
  settings.session["session.disable_cpu_ep_fallback"] = "1";

  OrtSessionOptions* options = nullptr;
  check(api.CreateSessionOptions(&options));
  const Owned<OrtSessionOptions> owner(options, api.ReleaseSessionOptions);
  check(api.SetIntraOpNumThreads(options, 1));
  check(api.SetSessionLogSeverityLevel(options,
                                       settings.log_figures ? ort::kLogInfo : ort::kLogError));
  for (const auto& [key, value] : settings.session) {
    check(api.AddSessionConfigEntry(options, key.c_str(), value.c_str()));
  }
  std::vector<const char*> keys, values;
  for (const auto& [key, value] : settings.provider) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  check(api.SessionOptionsAppendExecutionProvider_V2(options, environment_, &device_, 1,
                                                     keys.data(), values.data(), keys.size()));
  OrtSession* session = nullptr;
  check(api.CreateSessionFromArray(environment_, model.data(), model.size(), options, &session));
  return {session, api.ReleaseSession};
}

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owner(status, api.ReleaseStatus);
  const std::string_view message = api.GetErrorMessage(status);
  fail<DeviceError>("{}", message.substr(0, message.find_last_not_of(" \n") + 1));
}

}  // namespace edgewise::qnn
