// The OpenCL library, loaded at run time, so that nothing else depends on its being there.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <memory>
#include <string>
#include <vector>

namespace edgewise::opencl {

#define EDGEWISE_OPENCL_FUNCTIONS(f)                                                              \
  f(clBuildProgram) f(clCreateBuffer) f(clCreateCommandQueue) f(clCreateContext) f(clCreateImage) \
      f(clCreateKernel) f(clCreateProgramWithBinary) f(clCreateProgramWithSource)                 \
          f(clEnqueueFillBuffer) f(clEnqueueNDRangeKernel) f(clEnqueueReadBuffer)                 \
              f(clEnqueueWriteBuffer) f(clFinish) f(clFlush) f(clGetDeviceIDs) f(clGetDeviceInfo) \
                  f(clGetEventInfo) f(clGetEventProfilingInfo) f(clGetKernelWorkGroupInfo)        \
                      f(clGetPlatformIDs) f(clGetProgramBuildInfo) f(clGetProgramInfo)            \
                          f(clReleaseCommandQueue) f(clReleaseContext) f(clReleaseEvent)          \
                              f(clReleaseKernel) f(clReleaseMemObject) f(clReleaseProgram)        \
                                  f(clSetKernelArg)

/// The functions of OpenCL 1.2 that are used.
struct Api {
#define EDGEWISE_POINTER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-*)
  EDGEWISE_OPENCL_FUNCTIONS(EDGEWISE_POINTER)
#undef EDGEWISE_POINTER
  /// Of OpenCL 2.0, so it may be null.
  decltype(&::clCreateCommandQueueWithProperties) clCreateCommandQueueWithProperties = nullptr;
};

/// Where to look: EDGEWISE_OPENCL_LIBRARY if it is set, or else the places of Linux and Android.
std::vector<std::string> library_paths();

/// Empty if there is no such file. Throws a DeviceError if it is no OpenCL library. It is never
/// unloaded, since drivers leave threads behind.
std::unique_ptr<Api> load_library(const std::string& path);

/// Throws DeviceFailure in a process that was forked after a library was loaded, where the driver's
/// threads are gone, and in one that is exiting.
void require_driver();
bool is_driver_alive();

[[noreturn]] void fail_on_device(const std::string& message);
/// Throws DeviceFailure unless `status` is CL_SUCCESS. `action` is such as "build a kernel".
void check(cl_int status, std::string_view action);

template <typename Object>
struct Release {
  cl_int (*release)(Object*) = nullptr;

  void operator()(Object* object) const {
    if (is_driver_alive()) release(object);
  }
};

/// Owns a cl_mem, a cl_kernel or the like.
template <typename Pointer>
using Handle =
    std::unique_ptr<std::remove_pointer_t<Pointer>, Release<std::remove_pointer_t<Pointer>>>;

/// Calls one of the functions that create something and put their status in a last argument.
template <typename Object, typename Create, typename... Arguments>
Handle<Object*> create(std::string_view action, Create function, cl_int (*release)(Object*),
                       Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle<Object*> handle(function(arguments..., &status), {release});
  check(status == CL_SUCCESS && handle == nullptr ? CL_OUT_OF_RESOURCES : status, action);
  return handle;
}

/// Calls one of the functions that answer a question, for a value of fixed size.
template <typename Value, typename Function, typename... Arguments>
Value query(Function function, Arguments... arguments) {
  Value value{};
  check(function(arguments..., sizeof value, &value, nullptr), "answer a query");
  return value;
}

/// The same for any number of values.
template <typename List, typename Function, typename... Arguments>
List query_list(Function function, Arguments... arguments) {
  size_t bytes = 0;
  check(function(arguments..., 0, nullptr, &bytes), "answer a query");
  List list(bytes / sizeof(typename List::value_type) + 1, {});
  check(function(arguments..., bytes, list.data(), nullptr), "answer a query");
  while (!list.empty() && list.back() == 0) list.pop_back();
  return list;
}

}  // namespace edgewise::opencl
