// An OpenCL library for tests/python/test_gpu.py. It is linked to the real one, which supplies
// whatever is not defined here. With FAULT="clFinish 2", that function fails from its second call
// on. With HALF_CONFIG, the device claims cl_khr_fp16 and that CL_DEVICE_HALF_FP_CONFIG, and
// each source is printed.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

static int fails(const char* function) {
  static int calls;
  const char* fault = getenv("FAULT");
  const size_t length = strlen(function);
  if (fault == NULL || strncmp(fault, function, length) != 0 || fault[length] != ' ') return 0;
  return ++calls >= atoi(fault + length);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  return fails(__func__) ? CL_OUT_OF_HOST_MEMORY : REAL(clGetPlatformIDs)(room, platforms, count);
}

static cl_int answer(const void* value, size_t size, void* to, size_t* needed) {
  if (to != NULL) memcpy(to, value, size);
  if (needed != NULL) *needed = size;
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* to,
                       size_t* needed) {
  static const char extensions[] = "cl_khr_fp16";
  const char* given = getenv("HALF_CONFIG");
  if (given != NULL && what == CL_DEVICE_EXTENSIONS) {
    return answer(extensions, sizeof extensions, to, needed);
  }
  if (given != NULL && what == CL_DEVICE_HALF_FP_CONFIG) {
    const cl_device_fp_config config = atoi(given);
    return answer(&config, sizeof config, to, needed);
  }
  return REAL(clGetDeviceInfo)(device, what, room, to, needed);
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* status) {
  *status = CL_DEVICE_NOT_AVAILABLE;
  if (fails(__func__)) return NULL;
  return REAL(clCreateContext)(properties, count, devices, notify, data, status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* sizes, cl_int* status) {
  if (getenv("HALF_CONFIG") != NULL) fputs(texts[0], stderr);
  return REAL(clCreateProgramWithSource)(context, count, texts, sizes, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  if (fails(__func__)) return CL_BUILD_PROGRAM_FAILURE;
  return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return fails(__func__) ? NULL : REAL(clCreateBuffer)(context, flags, size, host, status);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset,
                           size_t size, void* to, cl_uint count, const cl_event* after,
                           cl_event* event) {
  if (!fails(__func__)) {
    return REAL(clEnqueueReadBuffer)(queue, buffer, waits, offset, size, to, count, after, event);
  }
  memset(to, 0x7b, size);
  return CL_OUT_OF_RESOURCES;
}
