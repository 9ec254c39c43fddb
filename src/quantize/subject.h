// The model that is being quantized, and the versions of it that the stages try.
#pragma once

#include "base/thread_pool.h"
#include "formats/onnx/model.h"
#include "program/backend.h"
#include "quantize/edits.h"

namespace edgewise::quant {

/// A tensor within a version, to be shown with its channels last.
struct Probe {
  enum class Kind : uint8_t { kPoint, kLayerInput, kLayerResult };

  Kind kind;
  size_t index;  ///< Of the point or the layer.
  /// Those of a point, if they are not on axis 1.
  std::optional<Channels> channels;
};

/// A version of the model that is ready to run on this machine.
class Runner {
 public:
  /// For each probe, the tensor each time that the run computes it, which a branch or a loop may do
  /// never or often. Without probes, the one tensor of each output.
  using Results = std::vector<std::vector<Tensor>>;

  virtual ~Runner() = default;

  /// The results may be overwritten by the next run.
  virtual const Results& run(std::span<const Tensor> inputs) = 0;
};

/// How closely a Runner follows what the user will run, from the quickest to make to the slowest.
enum class Fidelity : uint8_t {
  kValues,   ///< It may round in floats.
  kKernels,  ///< It has the integer kernels.
  kFile,     ///< It is what a session makes of the written file.
};

struct Machine {
  const Backend& backend;
  ThreadPool& pool;
};

class Subject {
 public:
  virtual ~Subject() = default;

  /// A canonical graph of fixed sizes that has all the layers.
  virtual const Graph& graph() const = 0;
  virtual const Limits& limits() const = 0;
  /// The outputs of graph() that errors are measured on, in the order of a Runner's results.
  virtual std::vector<Port> outputs() const = 0;

  // These take edits of a placement in graph().
  /// Requires edits that leave the model in float.
  virtual std::unique_ptr<Subject> edited(const Edits& edits) const = 0;
  virtual std::unique_ptr<Runner> runner(const Edits& edits, Fidelity fidelity,
                                         std::span<const Probe> probes = {}) const = 0;
  virtual onnx::Model to_onnx(const Edits& edits) const = 0;
};

/// For a model that is one graph of fixed sizes, all of whose primitives can be written as ONNX.
/// `read_back` gives what a session makes of the file that such a model is written to.
std::unique_ptr<Subject> graph_subject(Graph graph, Machine machine,
                                       std::function<Graph(const onnx::Model&)> read_back);

struct Dataset;

/// For any model. Its own nodes are edited, so open sizes, branches and loops stay as they are.
/// `data` must outlive the result.
std::unique_ptr<Subject> source_subject(const onnx::Model& model, Machine machine,
                                        const Dataset& data);

}  // namespace edgewise::quant
