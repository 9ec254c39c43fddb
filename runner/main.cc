// The program that runs models on a device for `edgewise --device`; see docs/devices.md.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "server.h"

namespace edgewise::remote {
namespace {

/// The standard input and output. When either closes, the process ends.
class StandardChannel final : public Channel {
 public:
  StandardChannel(bool is_text, Store& store)
      : Channel(is_text), store_(store), output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Drivers print there.
  }

  /// Sends heartbeats until the input closes, which it notices in the middle of a run too.
  [[noreturn]] void watch() {
    constexpr int kHeartbeatMs = 2000;
    pollfd input{STDIN_FILENO, POLLRDHUP};
    while (poll(&input, 1, kHeartbeatMs) <= 0) send(Frame::kHeartbeat, {});
    store_.close_and_exit(0);
  }

 private:
  void write(std::string_view bytes) override {
    while (!bytes.empty()) bytes.remove_prefix(moved(::write(output_, bytes.data(), bytes.size())));
  }

  std::string read(size_t count) override {
    std::string bytes(count, '\0');
    for (size_t done = 0; done < count;)
      done += moved(::read(STDIN_FILENO, bytes.data() + done, count - done));
    return bytes;
  }

  size_t moved(ssize_t count) {
    if (count == 0 || (count < 0 && errno != EINTR)) store_.close_and_exit(0);
    return std::max<ssize_t>(count, 0);
  }

  Store& store_;
  int output_;
};

void report(const std::exception& error) {
  std::fprintf(stderr, "edgewise-runner: %s\n", error.what());
}

[[noreturn]] void serve_standard_streams(const char* program, bool is_text) {
  // Each of these comes with a failed read or write, which leaves time to tidy up.
  for (const int number : {SIGHUP, SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  Store store(program);
  StandardChannel channel(is_text, store);
  std::thread(&StandardChannel::watch, &channel).detach();
  try {
    serve(channel, store);
  } catch (const std::exception& error) {
    report(error);
    store.close_and_exit(1);
  }
}

void run_command(const char* program, const std::vector<std::string_view>& words) {
  if (words.empty()) {
    for (const DeviceInfo& each : devices()) {
      fmt::print("{}  {}\n     {}\n", each.runtime,
                 each.available ? fmt::format("{} ({})", each.name, each.family) : "not available",
                 each.detail);
    }
  } else if (words.size() == 1 && words[0] == "--identity") {
    fmt::print("{}\n", runner_identity(content_name_of(program)));
  } else if (words.size() == 2 && words[0] == "--serve") {
    serve_standard_streams(program, words[1] == "text");
  } else {
    fail("`edgewise --device` starts it; without arguments, it lists the processors that it finds");
  }
}

}  // namespace
}  // namespace edgewise::remote

int main(int argc, char** argv) {
  try {
    edgewise::remote::run_command(argv[0], {argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    edgewise::remote::report(error);
    return 1;
  }
}
