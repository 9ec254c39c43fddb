#include "c_api/border.h"

#include "edgewise/custom_op.h"

namespace edgewise::c_api {
namespace {

constexpr const char* kNoMemory = "out of memory";

thread_local std::string message_text;
thread_local const char* message = "";

ew_status failure(ew_status status, const char* text) noexcept {
  try {
    message = message_text.assign(text).c_str();
  } catch (const std::exception&) {
    message = kNoMemory;
  }
  return status;
}

}  // namespace

ew_status status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const ArgumentError& error) {
    return failure(EW_ERROR_ARGUMENT, error.what());
  } catch (const UnsupportedError& error) {
    return failure(EW_ERROR_UNSUPPORTED, error.what());
  } catch (const InvalidModelError& error) {
    return failure(EW_ERROR_INVALID_MODEL, error.what());
  } catch (const InputError& error) {
    return failure(EW_ERROR_INPUT, error.what());
  } catch (const DeviceError& error) {
    return failure(EW_ERROR_DEVICE, error.what());
  } catch (const std::runtime_error& error) {  // An Error of no kind, and what the system refuses.
    return failure(EW_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return failure(EW_ERROR_MEMORY, kNoMemory);
  } catch (const std::exception& error) {
    return failure(EW_ERROR_INTERNAL, error.what());
  } catch (...) {
    return failure(EW_ERROR_INTERNAL, "an unknown exception was thrown");
  }
}

}  // namespace edgewise::c_api

using namespace edgewise;
using namespace edgewise::c_api;

const char* ew_last_error() { return message; }
const char* ew_version() { return EDGEWISE_VERSION; }

ew_status ew_load_plugin(const char* path) {
  return status_of([&] { load_plugin(not_null(path, "path")); });
}

ew_status ew_register_plugin(const ew_plugin* plugin) {
  return status_of(
      [&] { in_context("plug-in", [&] { register_plugin(*not_null(plugin, "plugin")); }); });
}
