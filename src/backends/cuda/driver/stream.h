#pragma once

#include <functional>
#include <span>

#include "backends/cuda/driver/context.h"

namespace edgewise::cuda {

/// A queue of work that waits for no other. Its context must be current. It throws DeviceFailure.
class Stream {
 public:
  explicit Stream(const Context& context)
      : context_(context),
        api_(context.api()),
        stream_(context.create("make a stream", api_.cuStreamCreate, api_.cuStreamDestroy_v2,
                               kNonBlocking)) {}

  // These only enqueue. Memory of the host must last until wait().
  void upload(Address to, std::span<const std::byte> from) const {
    api_.check(api_.cuMemcpyHtoDAsync_v2(to, from.data(), from.size(), stream_.get()), "upload");
  }
  void download(std::span<std::byte> to, Address from) const {
    api_.check(api_.cuMemcpyDtoHAsync_v2(to.data(), from, to.size(), stream_.get()), "download");
  }
  void fill(Address to, uint8_t value, int64_t bytes) const {
    api_.check(api_.cuMemsetD8Async(to, value, bytes, stream_.get()), "fill memory");
  }
  void launch(Object function, int64_t blocks, int threads, int shared_bytes,
              void** arguments) const {
    api_.check(api_.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes,
                                   stream_.get(), arguments, nullptr),
               "start a kernel");
  }
  void launch(const Owned& graph) const {
    api_.check(api_.cuGraphLaunch(graph.get(), stream_.get()), "launch a graph");
  }
  /// Only within capture().
  void record(const Owned& event) const {
    api_.check(api_.cuEventRecordWithFlags(event.get(), stream_.get(), kRecordInGraph),
               "record a time");
  }

  void wait() const { api_.check(api_.cuStreamSynchronize(stream_.get()), "finish its work"); }

  /// Makes a graph of what `enqueue` adds to this stream, which does not run now.
  Owned capture(const std::function<void()>& enqueue) const {
    const auto end = [&] {
      const auto finish = [&](Object* graph) {
        return api_.cuStreamEndCapture(stream_.get(), graph);
      };
      return context_.create("capture a graph", finish, api_.cuGraphDestroy);
    };
    api_.check(api_.cuStreamBeginCapture_v2(stream_.get(), kCaptureThisThread), "capture a graph");
    try {
      enqueue();
    } catch (...) {
      end();  // Until then, this thread could not even free memory.
      throw;
    }
    return context_.create("prepare a graph", api_.cuGraphInstantiateWithFlags,
                           api_.cuGraphExecDestroy, end().get(), 0);
  }

 private:
  const Context& context_;
  const Api& api_;
  Owned stream_;
};

}  // namespace edgewise::cuda
