#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#include <sys/prctl.h>
#endif

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/platform/system.h"
#include "edgewise/system.h"

namespace edgewise {
namespace platform {
namespace {

std::filesystem::path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

[[noreturn]] void be_child(const std::filesystem::path& file,
                           const std::function<void()>& work) noexcept {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  // The parent's handlers, such as Python's, would keep it alive or report its crash as their own.
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
    std::signal(signal, SIG_DFL);
  }
  const int output = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (output < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0) _exit(1);
  work();
  std::fflush(stdout);
  _exit(0);
}

}  // namespace

int process_id() { return getpid(); }

void call_in_forked_children(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

std::vector<std::filesystem::path> program_files() {
  std::error_code ignored;
#ifdef __APPLE__
  std::array<char, PATH_MAX> name{};
  uint32_t size = name.size();
  const char* started = _NSGetExecutablePath(name.data(), &size) == 0 ? name.data() : nullptr;
  const std::filesystem::path file = std::filesystem::canonical(name.data(), ignored);
#else
  const auto* started = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT
  const std::filesystem::path file = std::filesystem::read_symlink("/proc/self/exe", ignored);
#endif
  std::vector<std::filesystem::path> files = {
      std::filesystem::absolute(started != nullptr ? started : "", ignored).lexically_normal(),
      file};
  std::erase(files, std::filesystem::path());
  return files;
}

std::filesystem::path user_cache_folder() {
  if (std::filesystem::path named = folder_in("XDG_CACHE_HOME"); !named.empty()) return named;
  const std::filesystem::path home = folder_in("HOME");
  return home.empty() ? home : home / ".cache";
}

std::filesystem::path temporary_folder() {
  const std::filesystem::path named = folder_in("TMPDIR");
  return named.empty() ? "/tmp" : named;
}

void set_default_variable(const char* name, const char* value) { setenv(name, value, 0); }

std::tm local_time(std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  return parts;
}

std::string processor_name() {
#ifdef __APPLE__
  std::array<char, 128> name{};
  size_t size = name.size() - 1;
  sysctlbyname("machdep.cpu.brand_string", name.data(), &size, nullptr, 0);
  return name.data();
#else
  std::ifstream info("/proc/cpuinfo");
  std::string name;
  // The first processor's entry ends at an empty line. Arm names its cores by number.
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t value = line.find(": ");
    if (value == std::string::npos) continue;
    if (line.starts_with("model name")) name.insert(0, line.substr(value + 2));
    for (const std::string_view field : {"cpu family", "CPU implementer", "CPU part"}) {
      if (line.starts_with(field)) name += fmt::format(", {} {}", field, line.substr(value + 2));
    }
  }
  if (name.starts_with(", ")) name.erase(0, 2);
  return name;
#endif
}

void with_output_as_errors(const std::function<void()>& work) {
  std::fflush(stdout);
  const int saved = dup(STDOUT_FILENO);
  if (saved < 0) return work();
  dup2(STDERR_FILENO, STDOUT_FILENO);
  work();
  std::fflush(stdout);
  dup2(saved, STDOUT_FILENO);
  close(saved);
}

Fork::Fork(const std::filesystem::path& output, const std::function<void()>& work) {
  std::fflush(stdout);
  child_ = fork();
  if (child_ == 0) be_child(output, work);
  if (child_ < 0) fail<SystemError>("cannot start a process: {}", std::strerror(errno));
}

std::string Fork::wait() const {
  int status = 0;
  while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
  }
  if (!WIFSIGNALED(status)) return "it stopped early";
  if (WTERMSIG(status) == SIGKILL) return "it was killed, perhaps for lack of memory";
  return fmt::format("it crashed ({})", strsignal(WTERMSIG(status)));
}

}  // namespace platform

int64_t peak_memory_bytes() {
  // getrusage() is second best: its peak includes the process that forked this one.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    constexpr std::string_view kField = "VmHWM:";
    if (line.starts_with(kField)) return std::stoll(line.substr(kField.size())) * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return int64_t{usage.ru_maxrss} * 1024;
#endif
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

void set_up_command() { std::signal(SIGXFSZ, SIG_IGN); }

}  // namespace edgewise
