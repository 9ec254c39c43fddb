// The few functions that we need of NVIDIA's driver and of its compiler NVRTC. Both are loaded at
// run time and declared here, so that Edgewise builds and starts without CUDA.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace edgewise::cuda {

/// The runtime's name.
inline constexpr std::string_view kCuda = "cuda";
/// What all plans are priced for. Any GPU runs them.
inline constexpr std::string_view kFamily = "orin";

/// A CUresult or an nvrtcResult. Zero is success.
using Status = int;
/// In the device's memory.
using Address = unsigned long long;
/// A context, a stream, a module, a function, an event, a graph or a program.
using Object = void*;

// The names are those of the symbols. Without their "_v2", they belong to an older interface.
// clang-format off
#define EDGEWISE_CUDA_FUNCTIONS(F) \
  F(cuInit, unsigned flags) \
  F(cuGetErrorString, Status, const char**) \
  F(cuDriverGetVersion, int*) \
  F(cuDeviceGet, int* device, int ordinal) \
  F(cuDeviceGetName, char*, int length, int device) \
  F(cuDeviceGetUuid, void* sixteen_bytes, int device) \
  F(cuDeviceGetAttribute, int*, int attribute, int device) \
  F(cuDevicePrimaryCtxRetain, Object*, int device) \
  F(cuDevicePrimaryCtxRelease_v2, int device) \
  F(cuCtxPushCurrent_v2, Object) \
  F(cuCtxPopCurrent_v2, Object*) \
  F(cuModuleLoadData, Object*, const void* image) \
  F(cuModuleUnload, Object) \
  F(cuModuleGetFunction, Object*, Object module, const char* name) \
  F(cuFuncSetAttribute, Object, int attribute, int value) \
  F(cuMemAlloc_v2, Address*, size_t) \
  F(cuMemFree_v2, Address) \
  F(cuMemHostAlloc, void**, size_t, unsigned flags) \
  F(cuMemFreeHost, void*) \
  F(cuMemsetD8Async, Address, unsigned char, size_t, Object stream) \
  F(cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Object stream) \
  F(cuMemcpyDtoHAsync_v2, void*, Address, size_t, Object stream) \
  F(cuLaunchKernel, Object, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, \
    unsigned shared_bytes, Object stream, void** arguments, void** extra) \
  F(cuStreamCreate, Object*, unsigned flags) \
  F(cuStreamDestroy_v2, Object) \
  F(cuStreamSynchronize, Object) \
  F(cuStreamBeginCapture_v2, Object, int mode) \
  F(cuStreamEndCapture, Object, Object* graph) \
  F(cuGraphDestroy, Object) \
  F(cuGraphInstantiateWithFlags, Object*, Object graph, unsigned long long flags) \
  F(cuGraphExecDestroy, Object) \
  F(cuGraphLaunch, Object, Object stream) \
  F(cuEventCreate, Object*, unsigned flags) \
  F(cuEventDestroy_v2, Object) \
  F(cuEventRecordWithFlags, Object, Object stream, unsigned flags) \
  F(cuEventElapsedTime, float* milliseconds, Object start, Object end)

#define EDGEWISE_NVRTC_FUNCTIONS(F) \
  F(nvrtcVersion, int* major, int* minor) \
  F(nvrtcCreateProgram, Object*, const char* source, const char* name, int headers, \
    const char* const*, const char* const*) \
  F(nvrtcDestroyProgram, Object*) \
  F(nvrtcCompileProgram, Object, int count, const char* const* options) \
  F(nvrtcGetProgramLogSize, Object, size_t*) \
  F(nvrtcGetProgramLog, Object, char*) \
  F(nvrtcGetCUBINSize, Object, size_t*) \
  F(nvrtcGetCUBIN, Object, char*)
// clang-format on

// Of CUdevice_attribute.
inline constexpr int kProcessorCount = 16;
inline constexpr int kMajorCapability = 75;
inline constexpr int kMinorCapability = 76;
/// CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
inline constexpr int kMostSharedBytes = 8;
/// CU_STREAM_NON_BLOCKING
inline constexpr unsigned kNonBlocking = 1;
/// CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
inline constexpr int kCaptureThisThread = 1;
/// CU_EVENT_RECORD_EXTERNAL, which makes a captured event one that can be timed.
inline constexpr unsigned kRecordInGraph = 1;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator.
#define EDGEWISE_POINTER(name, ...) Status (*name)(__VA_ARGS__) = nullptr;

/// Constructing these loads the library, or throws DeviceFailure with the reason and the cure.
struct Api {
  Api();
  /// Throws DeviceFailure unless `status` is success. `action` is such as "allocate memory".
  void check(Status status, std::string_view action) const;

  EDGEWISE_CUDA_FUNCTIONS(EDGEWISE_POINTER)
};

struct CompilerApi {
  /// `major` is the driver's version of CUDA. It could not load what a later compiler makes.
  explicit CompilerApi(int major);

  EDGEWISE_NVRTC_FUNCTIONS(EDGEWISE_POINTER)
};

#undef EDGEWISE_POINTER

[[noreturn]] void fail_on_device(const std::string& message);

}  // namespace edgewise::cuda
