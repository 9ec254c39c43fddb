#include "quantize/runner.h"

#include "base/interrupt.h"

namespace edgewise::quant {

void in_parallel(ThreadPool& pool, size_t count, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  std::once_flag first;
  std::exception_ptr failure;
  pool.run([&](int /*thread*/) {
    try {
      for (size_t i = next++; i < count; i = next++) {
        stop_if_interrupted();
        body(i);
      }
    } catch (...) {
      std::call_once(first, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void Context::for_samples(std::string_view stage, std::span<const int64_t> chosen,
                          const std::function<void(std::span<const Tensor>)>& body) const {
  for (size_t i = 0; i < chosen.size(); ++i) {
    in_context<InputError>(data.samples.label(chosen[i]),
                           [&] { body(data.samples.read(chosen[i])); });
    progress(stage, i + 1, chosen.size());
  }
}

}  // namespace edgewise::quant
