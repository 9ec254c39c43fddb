#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "edgewise/compile.h"
#include "edgewise/image_settings.h"
#include "edgewise/tensor.h"

namespace edgewise {

struct SessionOptions {
  /// Runtimes in order of preference. Absent ones are skipped with a notice.
  std::vector<std::string> runtimes = {"cpu"};
  /// 0 means one for each CPU that the process may run on.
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
};

/// A model that is ready to run. Use a session from one thread at a time. Failures throw Error.
class Session {
 public:
  /// Opens an .ewm container, or compiles an .onnx model in memory.
  explicit Session(const std::filesystem::path& model, const SessionOptions& options = {});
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

  /// Runs the model. Inputs are matched by name and read in place. The results, in the order of
  /// outputs(), stay valid until the next run. Only the first run with given shapes allocates.
  std::span<const TensorView> run(std::span<const TensorView> inputs);

  /// Checks `inputs`, plans for their shapes if need be, and returns the outputs they will give.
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
