#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace edgewise {

/// Whatever Edgewise throws. The message names the file, node or tensor, and the cure. A failure of
/// none of the kinds below, such as a full disk or a lack of memory, is thrown as this class
/// itself.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  /// Puts `context`, such as the name of a file, in front of the message. Throwing the same object
  /// again keeps its kind.
  void add_context(const std::string& context) { *this = Error(context + ": " + what()); }
};

/// The model or the request is valid, but Edgewise cannot do it.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// A model or a container is damaged or ill-formed.
class InvalidModelError : public Error {
 public:
  using Error::Error;
};

/// The feeds, the options or a data file are wrong.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A device is missing or failed, and no other runtime was allowed to take its work.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace edgewise
#pragma GCC visibility pop
