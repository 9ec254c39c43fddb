// What a session needs beyond stored plans. The full library and the execute-only one each define
// open_planner(), and that is all the difference between them.
#pragma once

#include "backends/cpu/isa.h"
#include "edgewise/session.h"
#include "formats/container/container.h"
#include "session/phases.h"
#include "session/runtimes.h"

namespace edgewise {
namespace onnx {
struct Remainder;
}

/// A program, and what comes after it. Most models are one stage; see frontend/stages.h.
struct Stage {
  std::shared_ptr<const Program> program;
  uint64_t fingerprint = 0;
  /// For each input of the program, the number of its tensor.
  std::vector<size_t> reads;
  /// Null after the last stage.
  std::shared_ptr<const onnx::Remainder> remainder;
  size_t decider = 0;
  TensorType decider_type;
  /// Tells the stages of one model apart.
  uint64_t serial = 0;
};

struct MemoryLimit {
  /// 0 for none.
  int64_t bytes = 0;
  int threads = 1;
};

/// What a plan is to be made for.
struct Aim {
  const cpu::Isa& isa;
  Lineup lineup;
  MemoryLimit limit;
};

class Planner {
 public:
  virtual ~Planner() = default;

  /// What an ONNX model declares, with kDynamic for open dimensions.
  virtual std::vector<TensorInfo> inputs() const = 0;
  virtual std::vector<TensorInfo> outputs() const = 0;
  /// Whether some input dimension is still open.
  virtual bool is_dynamic() const = 0;

  virtual Stage first_stage(const Shapes& shapes, const Aim& aim, Phases& phases) = 0;
  virtual Stage next_stage(const Stage& stage, const Tensor& decision, const Aim& aim,
                           Phases& phases) = 0;
};

/// For the model at `path`, which `file` maps. Null in the execute-only library. With `plans_later`
/// it copies an ONNX model, which may be rewritten meanwhile.
std::unique_ptr<Planner> open_planner(const std::filesystem::path& path, const Bytes& file,
                                      const SessionOptions& options, bool plans_later);

}  // namespace edgewise
