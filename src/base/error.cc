#include "base/error.h"

namespace edgewise {

template <typename Kind>
void rethrow_in(std::string_view context) {
  const auto placed = [&](const char* message) {
    return fmt::format("{}{}{}", context, context.empty() ? "" : ": ", message);
  };
  try {
    throw;
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(placed(error.what()));
  } catch (const InvalidModelError& error) {
    throw InvalidModelError(placed(error.what()));
  } catch (const InputError& error) {
    throw InputError(placed(error.what()));
  } catch (const DeviceError& error) {
    throw DeviceError(placed(error.what()));
  } catch (const SystemError& error) {
    throw SystemError(placed(error.what()));
  } catch (const Error& error) {
    throw Kind(placed(error.what()));
  } catch (const std::bad_alloc&) {
    throw SystemError(placed("out of memory"));
  }
}

template void rethrow_in<Error>(std::string_view);
template void rethrow_in<UnsupportedError>(std::string_view);
template void rethrow_in<InvalidModelError>(std::string_view);
template void rethrow_in<InputError>(std::string_view);
template void rethrow_in<DeviceError>(std::string_view);
template void rethrow_in<SystemError>(std::string_view);

}  // namespace edgewise
