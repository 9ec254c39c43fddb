// ONNX Runtime with Qualcomm's plug-in, loaded into this process.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "backends/qnn/installation.h"
#include "backends/qnn/ort_api.h"
#include "base/error.h"

namespace edgewise::qnn {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

using Settings = std::map<std::string, std::string>;

struct SessionSettings {
  /// Options of the plug-in, and of ONNX Runtime.
  Settings provider;
  Settings session;
  /// Whether Qualcomm's compiler is to log its figures.
  bool log_figures = false;
};

/// There is one in a process, and it is never unloaded. Failures are DeviceErrors.
class Library {
 public:
  /// Loads it, the first time that this succeeds.
  static const Library& get();

  /// Whoever uses the library shares this, and whoever forks takes it alone: a child must not
  /// inherit a lock that some other thread held.
  static std::shared_mutex& mutex();

  /// Sends the log to `listener`, on any thread. Otherwise it is dropped.
  static void listen(void (*listener)(std::string_view message));

  /// Compiles a model for the HTP, or loads its context. No node may fall back to the CPU.
  Owned<OrtSession> open(std::string_view model, SessionSettings settings) const;

  /// Throws the message of a status that is not null.
  void check(OrtStatus* status) const;

  Installation installation;
  ort::Api api{};
  /// "QAIRT 2.51.0, ONNX Runtime 1.32.0".
  std::string versions;
  /// False for the emulator.
  bool has_npu = false;
  OrtMemoryInfo* host_memory = nullptr;

 private:
  Library();
  void choose_device();

  OrtEnv* environment_ = nullptr;
  const OrtEpDevice* device_ = nullptr;
  mutable std::once_flag htp_loaded_;
};

}  // namespace edgewise::qnn
