#include "backends/cuda/gpu.h"

#include "backends/cuda/backend.h"
#include "backends/cuda/check.h"
#include "backends/gpus/program.h"
#include "base/checksum.h"

namespace edgewise::cuda {
namespace {

class CudaProgram final : public NarrowProgram<Pipeline> {
 public:
  CudaProgram(const Gpu& gpu, const Program& program)
      : NarrowProgram(program, gpu.options(), true), gpu_(gpu) {
    start();
  }

 private:
  std::unique_ptr<Pipeline> make_pipeline(bool float16) const override {
    const Context::Current current(gpu_.context());
    auto pipeline = std::make_unique<Pipeline>(gpu_, program(), float16);
    // The tuner times steps whose results never leave the GPU. They need no proof, and give none.
    if (std::ranges::any_of(pipeline->commands(), &Command::downloads)) {
      gpu_.require_proof(pipeline->fingerprint(), [&] { return find_fault(*pipeline); });
    }
    return pipeline;
  }

  const Gpu& gpu_;
};

std::unique_ptr<Device> open_gpu(const DeviceOptions& options) {
  // The linker then leaves out all the rest, and a container that lists this runtime falls back.
  if constexpr (EDGEWISE_CUDA == 0)
    fail<DeviceError>("this library was built without it; build it with -DEDGEWISE_CUDA=ON");
  return std::make_unique<Gpu>(options);
}

}  // namespace

Driver driver() {
  return {.name = kCuda, .open = open_gpu, .kernel_set = 1, .runs_open_sizes = true};
}

Gpu::Gpu(DeviceOptions options)
    : options_(std::move(options)),
      compiler_(context_.driver_major()),
      cache_(options_),
      info_{.runtime = std::string(kCuda),
            .name = context_.name(),
            .family = std::string(kFamily),
            .detail = fmt::format("{}, {}", context_.detail(), compiler_.version()),
            .available = true} {}

std::unique_ptr<DeviceProgram> Gpu::load(const Program& program) const {
  return std::make_unique<CudaProgram>(*this, program);
}

Object Gpu::function(const std::string& source, const Launch& launch, int shared_bytes) const {
  std::string key = fmt::format("{}; {};", compiler_.version(), to_hex(checksum(source)));
  for (const std::string& option : Compiler::options(context_.capability())) key += ' ' + option;
  std::unique_lock lock(mutex_);
  if (const auto known = modules_.find(key); known != modules_.end()) return known->second.function;
  lock.unlock();

  const std::string name(launch.function());
  std::optional<std::string> cubin = cache_.read(key, "cubin");
  if (!cubin) {
    cubin = compiler_.compile(source, name, context_.capability()).cubin;
    cache_.write(key, "cubin", *cubin);
  }
  const Api& api = context_.api();
  Module loaded{
      context_.create("load a kernel", api.cuModuleLoadData, api.cuModuleUnload, cubin->data())};
  api.check(api.cuModuleGetFunction(&loaded.function, loaded.module.get(), name.c_str()),
            "load a kernel");
  api.check(api.cuFuncSetAttribute(loaded.function, kMostSharedBytes, shared_bytes),
            "give a kernel its shared memory");
  lock.lock();
  return modules_.try_emplace(key, std::move(loaded)).first->second.function;
}

std::shared_ptr<const Gpu::Weights> Gpu::weights(const Bytes& bytes, const Step& step, size_t i,
                                                 bool in_float16, const Stream& stream) const {
  const std::scoped_lock lock(mutex_);
  const std::tuple key(bytes.data.get(), bytes.size, in_float16);
  if (std::shared_ptr<const Weights> known = weights_[key].lock()) return known;
  std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });

  const auto converted = in_float16 ? weights_in_float16(bytes, step, i) : std::vector<uint16_t>();
  const std::span stored = in_float16 ? std::as_bytes(std::span(converted)) : bytes.span();
  auto added = std::make_shared<const Weights>(
      Weights{context_.allocate(std::ssize(stored)), checksum(bytes.span())});
  stream.upload(address_of(added->memory), stored);
  stream.wait();
  weights_[key] = added;
  return added;
}

void Gpu::require_proof(uint64_t fingerprint,
                        const std::function<std::string()>& find_fault) const {
  const std::string key =
      fmt::format("{} {}; {}; {}", info_.name, context_.uuid(), info_.detail, to_hex(fingerprint));
  std::unique_lock lock(mutex_);
  const auto known = verdicts_.find(fingerprint);
  std::optional<std::string> fault =
      known != verdicts_.end() ? known->second : cache_.read(key, "verdict");
  lock.unlock();
  if (!fault) {
    fault = find_fault();
    cache_.write(key, "verdict", *fault);
    if (fault->empty()) {
      options_.notify(
          fmt::format("this model is new to {}, so its steps there were checked against the CPU, "
                      "and they agree",
                      info_.name));
    }
  }
  lock.lock();
  verdicts_[fingerprint] = *fault;
  if (fault->empty()) return;
  const std::filesystem::path path = cache_.path_of(key, "verdict");
  fail_on_device(
      fmt::format("{} gives wrong results for this model: {}{}", info_.name, *fault,
                  path.empty() ? "" : fmt::format(" (delete {} to check again)", path.string())));
}

}  // namespace edgewise::cuda
