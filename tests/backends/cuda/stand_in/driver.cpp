// The driver. Work happens only when its stream is waited for.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "stand_in.h"

namespace stand_in {
namespace {

constexpr Status kInvalidValue = 1, kOutOfMemory = 2, kNoDevice = 100, kInvalidImage = 200;
constexpr Status kInvalidContext = 201, kLaunchFailed = 719, kWhileCapturing = 900;

using Clock = std::chrono::steady_clock;

struct Task {
  std::function<bool()> run;
  bool is_kernel = false;
};
using Tasks = std::vector<Task>;

struct Queue {
  Tasks tasks;
  std::optional<Tasks> captured;
};

struct Module {
  void* library;
  const Signature* kernel = nullptr;
  unsigned most_shared_bytes = 48 << 10;
};

struct Books {
  std::mutex mutex;
  std::map<std::string, long, std::less<>> counts;
  std::map<void*, Guarded*> allocations;
};

/// It outlives the static objects of its callers.
Books& books() {
  static auto* own = new Books;
  return *own;
}

thread_local int contexts = 0;

template <typename T>
T& as(Object object) {
  return *static_cast<T*>(object);
}

void* pointer(Address address) {
  return reinterpret_cast<void*>(address);
}  // NOLINT(performance-no-int-to-ptr)

template <typename T>
Status make(Object* object, T value = {}) {
  if (contexts == 0) return kInvalidContext;
  count("objects made");
  *object = new T(std::move(value));
  return 0;
}

template <typename T>
Status destroy(Object object) {
  if (contexts == 0) return kInvalidContext;
  count("objects destroyed");
  delete &as<T>(object);
  return 0;
}

Status enqueue(Object stream, Task task) {
  if (contexts == 0) return kInvalidContext;
  auto& queue = as<Queue>(stream);
  if (!queue.captured) count("enqueued");
  (queue.captured ? *queue.captured : queue.tasks).push_back(std::move(task));
  return 0;
}

Status enqueue_copy(Object stream, void* to, const void* from, size_t bytes) {
  return enqueue(stream, {[=] { return std::memcpy(to, from, bytes), true; }});
}

bool run_all(const Tasks& tasks) {
  return std::ranges::all_of(tasks, [](const Task& task) { return task.run(); });
}

}  // namespace

void count(std::string_view event) {
  const std::scoped_lock lock(books().mutex);
  ++books().counts[std::string(event)];
}

extern "C" long stand_in_count(const char* event) {
  const std::scoped_lock lock(books().mutex);
  return books().counts[event];
}

Status cuInit(unsigned /*flags*/) { return has_fault("no_device") ? kNoDevice : 0; }

Status cuGetErrorString(Status status, const char** text) {
  *text = status == kOutOfMemory ? "out of memory"
          : status == kNoDevice  ? "no CUDA-capable device is detected"
                                 : nullptr;
  return *text == nullptr ? kInvalidValue : 0;
}

Status cuDriverGetVersion(int* version) { return *version = 12060, 0; }
Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
Status cuDeviceGetName(char* name, int length, int /*device*/) {
  return std::snprintf(name, length, "Stand-in"), 0;
}
Status cuDeviceGetUuid(void* sixteen_bytes, int /*device*/) {
  return std::memset(sixteen_bytes, has_fault("other_gpu"), 16), 0;
}

Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = has_fault("old_gpu") ? 72 : 87;
  *value = attribute == kMajorCapability   ? capability / 10
           : attribute == kMinorCapability ? capability % 10
                                           : 16;
  return 0;
}

Status cuDevicePrimaryCtxRetain(Object* context, int /*device*/) { return *context = &books(), 0; }
Status cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
Status cuCtxPushCurrent_v2(Object) { return ++contexts, 0; }
Status cuCtxPopCurrent_v2(Object*) { return --contexts, 0; }

Status cuModuleLoadData(Object* module, const void* image) {
  void* library = dlopen(static_cast<const char*>(image), RTLD_NOW);
  return library == nullptr ? kInvalidImage : make(module, Module{library});
}

Status cuModuleUnload(Object module) { return destroy<Module>(module); }

Status cuModuleGetFunction(Object* function, Object module, const char* name) {
  auto& own = as<Module>(*function = module);
  own.kernel =
      static_cast<Signature*>(dlsym(own.library, (std::string("signature_of_") + name).c_str()));
  return own.kernel == nullptr ? kInvalidValue : 0;
}

Status cuFuncSetAttribute(Object function, int attribute, int value) {
  constexpr int kOfSm86 = 99 << 10;  // The least of any GPU from sm_80 on.
  if (attribute != kMostSharedBytes || value > kOfSm86) return kInvalidValue;
  as<Module>(function).most_shared_bytes = value;
  return 0;
}

Status cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  if (contexts == 0) return kInvalidContext;
  if (bytes == 0) return kInvalidValue;
  if (has_fault("no_memory")) return kOutOfMemory;
  count("objects made");
  auto* guarded = new Guarded(bytes);
  const std::scoped_lock lock(books().mutex);
  books().allocations[*memory = guarded->data()] = guarded;
  return 0;
}

Status cuMemFreeHost(void* memory) {
  std::unique_lock lock(books().mutex);
  const auto allocation = books().allocations.extract(memory);
  lock.unlock();
  return allocation ? destroy<Guarded>(allocation.mapped()) : kInvalidValue;
}

Status cuMemAlloc_v2(Address* address, size_t bytes) {
  void* memory = nullptr;
  const Status status = cuMemHostAlloc(&memory, bytes, 0);
  *address = reinterpret_cast<Address>(memory);
  return status;
}

Status cuMemFree_v2(Address address) { return cuMemFreeHost(pointer(address)); }

Status cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Object stream) {
  return enqueue(stream, {[=] { return std::memset(pointer(to), value, bytes), true; }});
}

Status cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Object stream) {
  return enqueue_copy(stream, pointer(to), from, bytes);
}

Status cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Object stream) {
  return enqueue_copy(stream, to, pointer(from), bytes);
}

Status cuLaunchKernel(Object function, unsigned blocks, unsigned, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned shared_bytes, Object stream, void** arguments,
                      void** /*extra*/) {
  const Signature& kernel = *as<Module>(function).kernel;
  if (blocks == 0 || shared_bytes > as<Module>(function).most_shared_bytes) return kInvalidValue;
  std::vector<std::vector<char>> values;
  for (size_t i = 0; kernel.sizes[i] > 0; ++i) {
    const auto* value = static_cast<const char*>(arguments[i]);
    values.emplace_back(value, value + kernel.sizes[i]);
  }
  const auto run = [=, &kernel]() mutable {
    std::vector<void*> pointers(values.size());
    std::ranges::transform(values, pointers.begin(), [](auto& value) { return value.data(); });
    count("kernels");
    return run_grid(kernel, blocks, threads, shared_bytes, pointers.data());
  };
  return enqueue(stream, {run, true});
}

Status cuStreamCreate(Object* stream, unsigned /*flags*/) { return make<Queue>(stream); }
Status cuStreamDestroy_v2(Object stream) { return destroy<Queue>(stream); }

Status cuStreamSynchronize(Object stream) {
  if (as<Queue>(stream).captured) return kWhileCapturing;
  const Tasks tasks = std::exchange(as<Queue>(stream).tasks, {});
  return !has_fault("lost") && run_all(tasks) ? 0 : kLaunchFailed;
}

Status cuStreamBeginCapture_v2(Object stream, int /*mode*/) {
  return as<Queue>(stream).captured.emplace(), 0;
}

Status cuStreamEndCapture(Object stream, Object* graph) {
  return make(graph, std::exchange(as<Queue>(stream).captured, {}).value());
}

Status cuGraphInstantiateWithFlags(Object* runnable, Object graph, unsigned long long /*flags*/) {
  Tasks tasks = as<Tasks>(graph);
  if (has_fault("wrong_graph")) std::erase_if(tasks, std::mem_fn(&Task::is_kernel));
  return make(runnable, std::move(tasks));
}

Status cuGraphDestroy(Object graph) { return destroy<Tasks>(graph); }
Status cuGraphExecDestroy(Object graph) { return destroy<Tasks>(graph); }

Status cuGraphLaunch(Object graph, Object stream) {
  count("graphs");
  return enqueue(stream, {[=] { return run_all(as<Tasks>(graph)); }});
}

Status cuEventCreate(Object* event, unsigned /*flags*/) { return make<Clock::time_point>(event); }
Status cuEventDestroy_v2(Object event) { return destroy<Clock::time_point>(event); }

Status cuEventRecordWithFlags(Object event, Object stream, unsigned flags) {
  if (as<Queue>(stream).captured.has_value() != (flags == kRecordInGraph)) return kInvalidValue;
  return enqueue(stream, {[=] { return as<Clock::time_point>(event) = Clock::now(), true; }});
}

Status cuEventElapsedTime(float* milliseconds, Object start, Object end) {
  const auto elapsed = as<Clock::time_point>(end) - as<Clock::time_point>(start);
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return 0;
}

}  // namespace stand_in
