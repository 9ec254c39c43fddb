#include "backends/cuda/driver/context.h"

#include <array>

#include "base/checksum.h"

namespace edgewise::cuda {

Context::Current::Current(const Context& context) : api_(context.api_) {
  api_.check(api_.cuCtxPushCurrent_v2(context.context_), "enter its context");
}

Context::Current::~Current() {
  Object popped = nullptr;
  api_.cuCtxPopCurrent_v2(&popped);
}

Context::Context() {
  // Earlier GPUs lack cp.async, and the shape of mma that the kernels use.
  constexpr int kLeastCapability = 80;
  api_.check(api_.cuInit(0), "start");
  api_.check(api_.cuDriverGetVersion(&driver_version_), "tell its version");
  api_.check(api_.cuDeviceGet(&device_, 0), "find a GPU");
  std::array<char, 256> name{};
  std::array<std::byte, 16> uuid{};
  api_.check(api_.cuDeviceGetName(name.data(), name.size() - 1, device_), "describe the GPU");
  api_.check(api_.cuDeviceGetUuid(uuid.data(), device_), "describe the GPU");
  name_ = name.data();
  uuid_ = to_hex(checksum(uuid));
  capability_ = 10 * attribute(kMajorCapability) + attribute(kMinorCapability);
  if (capability_ < kLeastCapability) {
    fail_on_device(
        fmt::format("the GPU {} is sm_{}, but the kernels need sm_{} or later, as in a Jetson Orin",
                    name_, capability_, kLeastCapability));
  }
  api_.check(api_.cuDevicePrimaryCtxRetain(&context_, device_), "open the GPU");
}

Context::~Context() { api_.cuDevicePrimaryCtxRelease_v2(device_); }

std::string Context::detail() const {
  return fmt::format("sm_{}, {} multiprocessors, driver for CUDA {}.{}", capability_,
                     attribute(kProcessorCount), driver_major(), driver_version_ % 1000 / 10);
}

Owned Context::allocate(int64_t bytes) const {
  Address address = 0;
  api_.check(api_.cuMemAlloc_v2(&address, std::max<int64_t>(bytes, 1)),
             fmt::format("allocate {} bytes", bytes));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only a handle.
  return own(reinterpret_cast<Object>(address),
             [this, address](Object) { api_.cuMemFree_v2(address); });
}

Owned Context::allocate_pinned(int64_t bytes) const {
  return create(fmt::format("pin {} bytes", bytes), api_.cuMemHostAlloc, api_.cuMemFreeHost, bytes,
                0);
}

int Context::attribute(int which) const {
  int value = 0;
  api_.check(api_.cuDeviceGetAttribute(&value, which, device_), "describe the GPU");
  return value;
}

}  // namespace edgewise::cuda
