#include "backends/qnn/compiler.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "backends/qnn/library.h"

namespace edgewise::qnn {
namespace {

constexpr const char* kOutput = "output";
/// Empty after a success. A child that dies does not write it.
constexpr const char* kFailure = "failure";

[[noreturn]] void be_child(const std::filesystem::path& folder,
                           const std::function<void()>& work) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  // The parent's handlers, such as Python's, would keep it alive or report its crash as their own.
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
    std::signal(signal, SIG_DFL);
  }
  const int output = open((folder / kOutput).c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (output < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0) _exit(1);

  std::string failure;
  try {
    work();
  } catch (const std::exception& error) {
    failure = *error.what() == '\0' ? "it gave no reason" : error.what();
  }
  std::fflush(stdout);
  write_file(folder / kFailure, failure);
  _exit(0);
}

std::string describe_death(int status) {
  if (!WIFSIGNALED(status)) return "it stopped early";
  if (WTERMSIG(status) == SIGKILL) return "it was killed, perhaps for lack of memory";
  return fmt::format("it crashed ({})", strsignal(WTERMSIG(status)));
}

std::optional<std::string> text_of(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  return std::string(read_file(path).text());
}

}  // namespace

ChildResult run_in_child(const std::filesystem::path& folder, const std::function<void()>& work) {
  std::unique_lock alone(Library::mutex());
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) be_child(folder, work);
  if (child < 0) fail<SystemError>("cannot start a process: {}", std::strerror(errno));
  alone.unlock();

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  ChildResult result{text_of(folder / kOutput).value_or(""),
                     text_of(folder / kFailure).value_or(describe_death(status))};
  if (result.failure->empty()) result.failure.reset();
  return result;
}

}  // namespace edgewise::qnn
