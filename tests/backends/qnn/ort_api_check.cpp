// Compiles only if backends/qnn/ort_api.h agrees with ONNX Runtime's own header:
//
//     c++ -std=c++20 -fsyntax-only -w -Isrc -I ITS_FOLDER tests/backends/qnn/ort_api_check.cpp
#include <onnxruntime_c_api.h>

#include "backends/qnn/ort_api.h"

namespace edgewise::qnn::ort {

/// A type of ONNX Runtime's as we declare it: enumerations are ints, and nothing is noexcept.
template <typename T>
struct Ours {
  using Type = T;
};
template <typename T>
requires(std::is_enum_v<T> && sizeof(T) == sizeof(int)) struct Ours<T> {
  using Type = int;
};
template <typename T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <typename Result, typename... Arguments, bool kNoexcept>
struct Ours<Result(Arguments...) noexcept(kNoexcept)> {
  using Type = typename Ours<Result>::Type(typename Ours<Arguments>::Type...);
};

#define CHECK(index, name, signature)                             \
  static_assert(offsetof(OrtApi, name) == index * sizeof(void*)); \
  static_assert(std::is_same_v<Ours<decltype(OrtApi::name)>::Type, decltype(Api::name)>);
EDGEWISE_ORT_CALLS(CHECK)

static_assert(kApiVersion <= ORT_API_VERSION);
static_assert(offsetof(OrtApiBase, GetApi) == offsetof(ApiBase, table));
static_assert(offsetof(OrtApiBase, GetVersionString) == offsetof(ApiBase, version));
static_assert(kLogVerbose == ORT_LOGGING_LEVEL_VERBOSE);
static_assert(kLogInfo == ORT_LOGGING_LEVEL_INFO);
static_assert(kLogError == ORT_LOGGING_LEVEL_ERROR);
static_assert(kDeviceAllocator == OrtDeviceAllocator);
static_assert(kDefaultMemory == OrtMemTypeDefault);
static_assert(kNpu == OrtHardwareDeviceType_NPU);

}  // namespace edgewise::qnn::ort
