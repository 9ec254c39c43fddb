// Running and timing models on this machine or on a device, through one interface.
#pragma once

#include <limits>

#include "edgewise/generator.h"
#include "edgewise/session.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// How long HostedSession::time_runs() goes on. The times are looked at after each pass through
/// the inputs.
struct Repeats {
  /// It stops after this many runs in any case.
  int64_t most = std::numeric_limits<int64_t>::max();
  /// It stops once it has taken this long and has made `least` runs.
  double milliseconds = std::numeric_limits<double>::infinity();
  int64_t least = 0;
  /// It stops once it has taken this long, even short of `least`.
  double most_milliseconds = std::numeric_limits<double>::infinity();
};

/// A Session on a Host. Its times are taken there, so they hold nothing of the link.
class HostedSession {
 public:
  /// The inputs of several inferences.
  using Stream = std::vector<std::vector<TensorView>>;

  struct Status {
    std::vector<TensorInfo> outputs;
    int threads = 0;
    /// Of opening it, and of every prepare().
    double load_ms = 0;
    /// Of the latest run().
    double latency_ms = 0;
  };

  virtual ~HostedSession() = default;

  // These are as in Session. The first two never change.
  std::span<const TensorInfo> inputs() const { return inputs_; }
  const ImageSettings& image_settings() const { return image_settings_; }
  std::span<const TensorInfo> outputs() const { return status_.outputs; }
  int threads() const { return status_.threads; }
  virtual std::string plan_json() = 0;
  virtual std::string profile_json() = 0;

  const Status& status() const { return status_; }

  /// For the calls that follow. There must be at least one inference, and the tensors must stay
  /// alive and unchanged.
  virtual void set_inputs(Stream stream) = 0;
  /// These two are as in Session, for the first inference.
  virtual void prepare() = 0;
  virtual std::span<const TensorView> run() = 0;
  /// Goes round the inferences, and gives the milliseconds of each run.
  virtual std::vector<double> time_runs(const Repeats& repeats) = 0;

  std::span<const TensorView> run(std::vector<TensorView> inputs) {
    set_inputs({std::move(inputs)});
    return run();
  }

 protected:
  std::vector<TensorInfo> inputs_;
  ImageSettings image_settings_;
  Status status_;
};

/// A Generator on a Host.
class HostedGenerator {
 public:
  /// The counts and the times of the two phases are those since start() or time_phases().
  struct Status {
    int threads = 0;
    double load_ms = 0;
    int64_t prefill_tokens = 0;
    double prefill_ms = 0;
    int64_t decode_tokens = 0;
    double decode_ms = 0;
  };

  virtual ~HostedGenerator() = default;

  const Status& status() const { return status_; }

  // These are as in Generator.
  virtual std::vector<int32_t> encode(const std::string& text) = 0;
  virtual std::vector<int32_t> encode_chat(const std::string& messages) = 0;
  virtual void start(const std::vector<int32_t>& prompt, const Sampling& sampling) = 0;
  virtual std::optional<std::string> next() = 0;
  virtual std::string profile_json(Phase phase) = 0;

  /// Starts a sequence of made-up tokens, and feeds it `prefill` at once and `decode` one by one.
  virtual void time_phases(int64_t prefill, int64_t decode) = 0;

 protected:
  Status status_;
};

/// A machine that runs models: this one, or a device at the end of ssh or adb. Paths always name
/// files of this machine. Use it and what it opens from one thread at a time, and keep it alive for
/// as long as those. A device that cannot be reached, or is lost, is a DeviceError.
class Host {
 public:
  virtual ~Host() = default;

  /// As the functions and the classes of these names are for this machine.
  virtual std::vector<DeviceInfo> devices() = 0;
  virtual void compile(const std::filesystem::path& model, const std::filesystem::path& output,
                       const CompileOptions& options) = 0;
  virtual std::unique_ptr<HostedSession> open_session(const std::filesystem::path& model,
                                                      const SessionOptions& options) = 0;
  virtual std::unique_ptr<HostedGenerator> open_generator(const std::filesystem::path& model,
                                                          const GeneratorOptions& options) = 0;

  /// Of the process that runs the models.
  virtual int64_t peak_memory_bytes() = 0;
  /// All that has gone to the device so far.
  virtual int64_t bytes_sent() const { return 0; }
};

struct HostOptions {
  NoticeHandler on_notice;
  /// Receives what is being transferred, such as "sending model.onnx", and the share of it that is
  /// done, from 0 to 1.
  std::function<void(std::string_view, double)> on_progress;
  /// Where to look for runners, beside the usual places; see docs/devices.md.
  std::vector<std::filesystem::path> runner_folders;
};

/// `address` is "ssh://[USER@]HOST[:PORT]" or "adb://[SERIAL]", or empty for this machine. The
/// execute-only library lacks this function.
std::unique_ptr<Host> open_host(std::string_view address, const HostOptions& options = {});

}  // namespace edgewise
#pragma GCC visibility pop
