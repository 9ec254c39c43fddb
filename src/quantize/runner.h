// Takes the stages through the samples, on the pool's threads.
#pragma once

#include "base/thread_pool.h"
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
  ThreadPool& pool;

  /// Calls `body` with the inputs of each chosen sample. Errors name the sample.
  void for_samples(std::string_view stage, std::span<const int64_t> chosen,
                   const std::function<void(std::span<const Tensor>)>& body) const;
  void progress(std::string_view stage, size_t done, size_t count) const {
    if (options.on_progress) options.on_progress(stage, static_cast<double>(done) / count);
  }
};

}  // namespace edgewise::quant
