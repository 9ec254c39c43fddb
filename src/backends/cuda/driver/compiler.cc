#include "backends/cuda/driver/compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

namespace edgewise::cuda {
namespace {

void check_compiler(Status status, std::string_view action) {
  if (status != 0) fail_on_device(fmt::format("NVRTC failed to {} (error {})", action, status));
}

std::string read_product(Object program, Status (*measure)(Object, size_t*),
                         Status (*copy)(Object, char*)) {
  size_t size = 0;
  check_compiler(measure(program, &size), "hand out its result");
  std::string product(size, 0);
  check_compiler(copy(program, product.data()), "hand out its result");
  return product;
}

}  // namespace

Compiler::Compiler(int driver_major) : api_(driver_major) {
  int major = 0, minor = 0;
  check_compiler(api_.nvrtcVersion(&major, &minor), "tell its version");
  version_ = fmt::format("NVRTC {}.{}", major, minor);
}

std::vector<std::string> Compiler::options(int capability) {
  // No fast arithmetic: infinities and NaN must get through.
  return {fmt::format("--gpu-architecture=sm_{}", capability), "--std=c++17",
          "--device-as-default-execution-space", "--disable-warnings", "--ptxas-options=-v"};
}

Compiler::Result Compiler::compile(const std::string& source, const std::string& function,
                                   int capability) const {
  constexpr size_t kLogShown = 1000;
  Object program = nullptr;
  check_compiler(
      api_.nvrtcCreateProgram(&program, source.c_str(), function.c_str(), 0, nullptr, nullptr),
      "take a kernel's source");
  const std::unique_ptr<Object, Status (*)(Object*)> owner(&program, api_.nvrtcDestroyProgram);

  const std::vector<std::string> flags = options(capability);
  std::vector<const char*> words(flags.size());
  std::ranges::transform(flags, words.begin(),
                         [](const std::string& flag) { return flag.c_str(); });
  const Status status =
      api_.nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  std::string log = read_product(program, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
  log.erase(std::min(log.find('\0'), log.size()));
  if (status != 0) {
    fail_on_device(fmt::format("{} failed to compile the kernel '{}' for sm_{}: {}", version_,
                               function, capability, log.substr(0, kLogShown)));
  }
  return {read_product(program, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN), std::move(log)};
}

}  // namespace edgewise::cuda
