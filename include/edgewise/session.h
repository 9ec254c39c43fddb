#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "edgewise/compile.h"
#include "edgewise/devices.h"
#include "edgewise/file.h"
#include "edgewise/image_settings.h"
#include "edgewise/tensor.h"

#pragma GCC visibility push(default)
namespace edgewise {

struct SessionOptions {
  /// "gpu", "dsp" and "cpu" in order of preference, or "auto" for the fastest by measurement. One
  /// that is absent or fails gives way to the next, with a notice, and so it is with each node that
  /// it cannot take. The default is a container's own list, or else the CPU.
  std::vector<std::string> runtimes;
  /// 0 leaves it to `perf_profile`, whose default is one for each CPU that the process may use.
  int threads = 0;
  /// Forces an instruction set; see CompileOptions::cpus.
  std::string cpu;
  /// Fixes dynamic input dimensions of an .onnx model. Those left open follow each run's inputs.
  Shapes shapes;
  NoticeHandler on_notice;
  /// Times every step of every run, for profile_json().
  bool profile = false;
  /// For an .onnx model; see CompileOptions::as_written.
  bool as_written = false;

  /// One of SNPE's names, from "burst" to "extreme_power_saver"; see docs/runtimes.md.
  std::string perf_profile;
  GpuPrecision gpu_precision = GpuPrecision::kAuto;
  /// Where devices keep their compiled programs. The default is the folder "edgewise" of the user's
  /// cache folder.
  std::filesystem::path cache_dir;
  /// Tensors of an .onnx model to give as outputs, after its own.
  std::vector<std::string> extra_outputs;
  /// The most bytes of working memory that a session's plan may take, or 0 for no limit. Weights,
  /// inputs and outputs do not count. If no plan meets it, the error gives the size needed.
  int64_t memory_limit = 0;
  /// For the model's random operators. Each run draws new numbers, and two sessions with the same
  /// seed draw the same ones.
  uint64_t seed = 0;
  /// The default is a container's own, or else float32.
  std::optional<CpuPrecision> precision;
  /// Lets `cpu` be an instruction set that this processor lacks. The session then has a plan,
  /// without the size of its kernels' scratch memory, and refuses to run.
  bool inspect_only = false;
};

/// What SessionOptions::perf_profile may be, from the fastest.
std::vector<std::string> perf_profile_names();

/// Bytes that stay the caller's. They must not change or go away while anything uses the result.
inline Bytes borrow(std::span<const std::byte> bytes) {
  return {{std::shared_ptr<void>(), bytes.data()}, bytes.size()};
}

/// A model that is mapped, checked and planned once for many sessions. They may be opened and run
/// on any threads, and each keeps the model alive. Failures throw Error.
class Model {
 public:
  /// Opens an .ewm container, or compiles an .onnx model in memory. The options are those of its
  /// sessions.
  explicit Model(const std::filesystem::path& path, const SessionOptions& options = {});
  /// The same from memory, as borrow() and map_file_part() give it. A container that does not start
  /// on a multiple of 64 bytes is copied. An .onnx model must have no external data.
  explicit Model(Bytes file, const SessionOptions& options = {});

  class Impl;

 private:
  friend class Generator;
  friend class Session;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

/// A model that is ready to run. Use a session from one thread at a time. Failures throw Error.
class Session {
 public:
  /// Opens an .ewm container, or compiles an .onnx model in memory.
  explicit Session(const std::filesystem::path& model, const SessionOptions& options = {});
  /// Shares the model's weights and devices, and has threads and working memory of its own.
  explicit Session(const Model& model);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Dimensions that are still open are kDynamic.
  std::span<const TensorInfo> inputs() const;
  /// While input dimensions are open, these are the outputs of the latest run, and before the
  /// first run what the model declares.
  std::span<const TensorInfo> outputs() const;
  /// The settings stored in the container; all unset if there are none.
  const ImageSettings& image_settings() const;
  int threads() const;
  /// Whether the shapes of the outputs depend on the values of the inputs. Then prepare() costs
  /// most of a run, so run() is the better call. It is known once there is a plan.
  bool has_data_dependent_shapes() const;

  /// Runs the model. Inputs are matched by name and read in place. The results, in the order of
  /// outputs(), stay valid until the next run. A run with the sizes of the one before does not
  /// allocate.
  std::span<const TensorView> run(std::span<const TensorView> inputs);

  /// Checks `inputs`, gets ready for their shapes, and returns the outputs that they will give.
  std::span<const TensorInfo> prepare(std::span<const TensorView> inputs);

  /// As run(), but writes into the caller's buffers, one for each output that prepare() lists.
  /// They must not overlap the inputs or each other.
  void run_into(std::span<const TensorView> inputs, std::span<void* const> outputs);

  /// The current plan, as `edgewise inspect --json` prints it.
  std::string plan_json() const;

  /// The times of loading and of the runs so far, as `edgewise report` and CompileOptions::profile
  /// read them. It measures this machine's limits too, which takes about a tenth of a second.
  std::string profile_json() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace edgewise
#pragma GCC visibility pop
