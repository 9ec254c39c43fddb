#include "base/platform/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>
#include <vector>

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace edgewise::platform {

/// One of a child's streams. It is a pair of sockets, since a pipe cannot be written to without the
/// risk of SIGPIPE.
struct ChildStream {
  ChildStream() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category());
    // If this process lacks a standard stream, no end may take its number.
    ours = fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    for (const int end : ends) close(end);
    fcntl(ours, F_SETFL, O_NONBLOCK);
  }
  ChildStream(const ChildStream&) = delete;
  ChildStream& operator=(const ChildStream&) = delete;
  ~ChildStream() {
    close_end(ours);
    close_end(theirs);
  }

  static void close_end(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  void read_into(std::string& text) {
    std::array<char, 1 << 16> buffer;
    const ssize_t count = read(ours, buffer.data(), buffer.size());
    if (count > 0) text.append(buffer.data(), count);
    close_if_over(count);
  }

  size_t write_some(std::string_view bytes) {
    const ssize_t count = send(ours, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    close_if_over(count);
    return count > 0 ? count : 0;
  }

  void close_if_over(ssize_t count) {
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) close_end(ours);
  }

  int ours = -1;
  int theirs = -1;
};

struct Process::State {
  /// By their descriptors in the child.
  std::array<ChildStream, 3> streams;
  /// 0 once it has been waited for.
  pid_t id = 0;
  pid_t parent = getpid();
};

Process::Process(std::span<const std::string> command) : state_(std::make_unique<State>()) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; const ChildStream& stream : state_->streams)
    posix_spawn_file_actions_adddup2(&actions, stream.theirs, number++);
  const int error = posix_spawnp(&state_->id, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  for (ChildStream& stream : state_->streams) ChildStream::close_end(stream.theirs);
}

Process::~Process() {
  if (state_->id != 0) finish({});
}

size_t Process::exchange(std::string_view input, std::chrono::milliseconds timeout) {
  auto& [in, out, err] = state_->streams;
  std::array<pollfd, 3> events = {
      {{input.empty() ? -1 : in.ours, POLLOUT}, {out.ours, POLLIN}, {err.ours, POLLIN}}};
  if (poll(events.data(), events.size(), static_cast<int>(timeout.count())) <= 0) return 0;
  if (events[1].revents != 0) out.read_into(output);
  if (events[2].revents != 0) err.read_into(errors);
  return events[0].revents != 0 ? in.write_some(input) : 0;
}

bool Process::is_output_closed() const { return state_->streams[STDOUT_FILENO].ours < 0; }

int Process::finish(std::chrono::milliseconds patience) {
  if (getpid() != state_->parent) return 0;  // A fork must not read what is meant for its parent.
  ChildStream::close_end(state_->streams[STDIN_FILENO].ours);
  const pid_t id = std::exchange(state_->id, 0);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int status = 0;
  // Its streams tell nothing of its end, since a server that it has started may hold them open.
  while (waitpid(id, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) kill(id, SIGKILL);
    exchange({}, std::chrono::milliseconds(2));
  }
  exchange({}, {});
  constexpr int kSignalled = 128;  // As shells have it.
  return WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace edgewise::platform
