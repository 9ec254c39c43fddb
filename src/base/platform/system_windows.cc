#include <fcntl.h>

#include <array>

#include "base/error.h"
#include "base/platform/system.h"
#include "base/platform/win32.h"
#include "edgewise/system.h"
// It needs windows.h first.
#include <psapi.h>

namespace edgewise {
namespace platform {

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

void call_in_forked_children(void (* /*function*/)()) {}

std::vector<std::filesystem::path> program_files() { return {file_of(nullptr)}; }

std::filesystem::path user_cache_folder() {
  const wchar_t* folder = _wgetenv(L"LOCALAPPDATA");
  return folder != nullptr ? folder : L"";
}

std::filesystem::path temporary_folder() {
  std::array<wchar_t, MAX_PATH + 1> folder{};
  GetTempPathW(folder.size(), folder.data());
  return folder.data();
}

void set_default_variable(const char* name, const char* value) {
  if (std::getenv(name) == nullptr) _putenv_s(name, value);
}

std::tm local_time(std::time_t time) {
  std::tm parts{};
  localtime_s(&parts, &time);
  return parts;
}

std::string processor_name() {
  std::array<char, 128> name{};
  DWORD size = name.size();
  RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
               "ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &size);
  const std::string text = name.data();
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// A library here has standard streams of its own.
void with_output_as_errors(const std::function<void()>& work) { work(); }

Fork::Fork(const std::filesystem::path& /*output*/, const std::function<void()>& /*work*/) {
  fail<UnsupportedError>("this needs a forked process, and Windows has none; use Linux");
}

std::string Fork::wait() const { return fmt::format("process {} never started", child_); }

}  // namespace platform

int64_t peak_memory_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(platform::handle_of(_fileno(stream)), &mode) != 0;
}

void set_up_command() {
  SetConsoleOutputCP(CP_UTF8);
  for (std::FILE* stream : {stdout, stderr}) {
    const HANDLE console = platform::handle_of(_fileno(stream));
    DWORD mode = 0;
    if (GetConsoleMode(console, &mode)) {
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    } else {
      _setmode(_fileno(stream), _O_BINARY);
    }
  }
}

}  // namespace edgewise
