#pragma once

#include <optional>

#include "base/platform/process.h"
#include "edgewise/compile.h"
#include "remote/address.h"

namespace edgewise::remote {

/// A shell on a device, through the user's own ssh or adb. Whatever waits can be interrupted, and
/// throws a DeviceError with the cause if the link ends or falls silent.
class Shell {
 public:
  Shell(Address address, NoticeHandler on_notice);
  ~Shell() { close(); }

  const Address& address() const { return address_; }
  int64_t bytes_sent() const { return bytes_sent_; }

  /// Runs one line of commands, and returns what they give to the function `say`. The shell has
  /// then read all that was sent, so what is written next goes to the program that it runs.
  std::string ask(std::string_view commands);
  /// Waits for the next `say`, and skips all else that is printed.
  std::string hear();

  void write(std::string_view bytes);
  std::string read(size_t count);

  /// From now on, something is to come every few seconds.
  void expect_heartbeats();
  /// Ends the shell's input, and with that whatever runs in it.
  void close();

 private:
  platform::Process& process();
  /// Returns how much of `input` was taken.
  size_t wait(std::string_view input);
  void pass_on_remarks();
  [[noreturn]] void fail_as_ended();

  Address address_;
  NoticeHandler on_notice_;
  std::optional<platform::Process> process_;
  int64_t bytes_sent_ = 0;
  bool has_answered_ = false;
  bool has_heartbeats_ = false;
  /// It leaves out any time for which this machine has slept.
  std::chrono::milliseconds silence_{};
  /// How much of Process::errors the user has seen.
  size_t passed_on_ = 0;
};

/// One word of a shell's command, whatever `text` holds.
std::string shell_word(std::string_view text);

}  // namespace edgewise::remote
