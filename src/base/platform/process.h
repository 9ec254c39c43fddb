#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace edgewise::platform {

/// A child process, with pipes for its three standard streams. No shell reads its arguments.
class Process {
 public:
  /// Looks for `command[0]` on PATH. Throws std::system_error if it cannot be started.
  explicit Process(std::span<const std::string> command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills it, unless it has ended.
  ~Process();

  /// Waits up to `timeout` for the child to take some of `input` or to write something, which is
  /// appended to `output` and `errors`. Returns how many bytes it took.
  size_t exchange(std::string_view input, std::chrono::milliseconds timeout);
  /// Whether it has closed its standard output, all of which has been read.
  bool is_output_closed() const;

  /// Closes its input, reads on until it ends, and returns its exit status. It is killed if that
  /// takes longer than `patience`. Call it once at most, and last.
  int finish(std::chrono::milliseconds patience);

  /// What it has written. The caller removes what it has used.
  std::string output;
  std::string errors;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace edgewise::platform
