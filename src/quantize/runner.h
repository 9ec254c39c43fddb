// Runs graphs on the samples, for the stages that observe or measure them.
#pragma once

#include "exec/executor.h"
#include "graph/graph.h"
#include "quantize/channels.h"
#include "quantize/dataset.h"

namespace edgewise::quant {

/// Calls `body` for 0 to count - 1 on the pool's threads, and rethrows the first failure.
void in_parallel(ThreadPool& pool, size_t count, const std::function<void(size_t)>& body);

/// What every stage works with.
struct Context {
  const QuantizeOptions& options;
  const Dataset& data;
  const Backend& backend;
  ThreadPool& pool;
  /// Turns a QDQ graph into the one that a reader of the output file will run.
  std::function<Graph(const Graph&)> round_trip;

  /// Calls `body` with the inputs of each chosen sample. Errors name the sample.
  void for_samples(std::string_view stage, std::span<const int64_t> chosen,
                   const std::function<void(std::span<const Tensor>)>& body) const;
  void progress(std::string_view stage, size_t done, size_t count) const {
    if (options.on_progress) options.on_progress(stage, static_cast<double>(done) / count);
  }
};

/// A tensor within a graph, to be shown as a matrix with a column for each channel.
struct Probe {
  ValueId value;
  std::optional<Channels> channels;  ///< On axis 1, if not given.
};

/// A graph, planned for the backend's own kernels.
class Runner {
 public:
  /// With `probes`, run() gives a matrix for each of them in place of the graph's outputs.
  /// `legalize` is then applied to the graph that has them as its outputs.
  Runner(Graph graph, const Context& context, std::span<const Probe> probes = {},
         Graph (*legalize)(Graph) = nullptr);

  /// The results are overwritten by the next run.
  std::span<const Tensor> run(std::span<const Tensor> inputs);

 private:
  std::optional<Executor> executor_;
  std::vector<Tensor> results_;
  std::vector<void*> outputs_;  ///< Equal probes share one.
};

}  // namespace edgewise::quant
