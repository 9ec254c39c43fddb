#pragma once

#include <functional>
#include <string_view>

#include "exec/executor.h"
#include "quantize/channels.h"
#include "quantize/survey.h"

namespace edgewise::quant {

/// What every stage of the quantizer works with.
struct Workbench {
  const Backend& backend;
  ThreadPool& pool;
  const Samples& samples;
  const Survey& survey;
  std::function<void(std::string_view stage, double share)> progress;

  /// Calls `body` for 0 to count - 1 on the pool's threads, and rethrows the first failure.
  void in_parallel(size_t count, const std::function<void(size_t)>& body) const;
  /// Calls `body` with the inputs of each chosen sample. Errors name the sample.
  void for_samples(std::string_view stage, std::span<const int64_t> chosen,
                   const std::function<void(std::span<const Tensor>)>& body) const;
};

/// Adds an output that shows `value` as a matrix with a column for each channel, unless there is
/// one already, and returns its index.
size_t add_probe(Graph& graph, ValueId value, Channels channels);
inline size_t add_probe(Graph& graph, ValueId value) {
  return add_probe(graph, value, Channels::of(graph.shape(value)));
}

/// A graph, planned for the backend's own kernels.
class Runner {
 public:
  Runner(const Graph& graph, const Workbench& bench);

  /// The outputs are overwritten by the next run.
  std::span<const Tensor> run(std::span<const Tensor> inputs);

 private:
  Executor executor_;
  std::vector<Tensor> outputs_;
};

inline std::span<const float> floats_of(const Tensor& dense) {
  return {dense.data<const float>(), static_cast<size_t>(dense.count())};
}

int64_t count_macs(const Graph& graph, const Node& node);
int64_t count_macs(const Graph& graph);

}  // namespace edgewise::quant
