#include "base/platform/process.h"

#include <array>
#include <atomic>
#include <system_error>
#include <vector>

#include "base/platform/win32.h"

namespace edgewise::platform {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

namespace {

void check_call(bool has_worked) {
  if (!has_worked) throw std::system_error(last_error());
}

OwnedHandle own_handle(HANDLE handle) {
  check_call(handle != nullptr && handle != INVALID_HANDLE_VALUE);
  return OwnedHandle(handle);
}

/// As the C runtime splits a command line: backslashes are literal, unless a quote follows them.
std::wstring quoted_argument(const std::string& word) {
  std::wstring text = L"\"";
  size_t backslashes = 0;
  const std::filesystem::path wide(std::u8string(word.begin(), word.end()));
  for (const wchar_t letter : wide.native()) {
    if (letter == L'"') text.append(backslashes + 1, L'\\');
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, L'\\') + L'"';
}

constexpr DWORD kLongestPath = 1 << 15;

/// Windows itself would look in the current folder first.
std::wstring find_on_path(const std::string& name) {
  std::wstring folders(kLongestPath, L'\0'), found = folders;
  GetEnvironmentVariableW(L"PATH", folders.data(), kLongestPath);
  check_call(SearchPathW(folders.c_str(), std::filesystem::path(name).c_str(), L".exe",
                         kLongestPath, found.data(), nullptr) != 0);
  return found;
}

}  // namespace

/// One of a child's streams. It is a named pipe, since an anonymous one cannot be waited for.
struct ChildStream {
  static constexpr DWORD kBufferBytes = 1 << 18;

  explicit ChildStream(bool is_input) : event(own_handle(CreateEventW(nullptr, TRUE, FALSE, {}))) {
    static std::atomic<int> counter = 0;
    const std::wstring name = LR"(\\.\pipe\edgewise-)" + std::to_wstring(GetCurrentProcessId()) +
                              L'-' + std::to_wstring(counter++);
    ours = own_handle(CreateNamedPipeW(name.c_str(),
                                       (is_input ? PIPE_ACCESS_OUTBOUND : PIPE_ACCESS_INBOUND) |
                                           FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                       PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS, 1, kBufferBytes,
                                       kBufferBytes, 0, nullptr));
    SECURITY_ATTRIBUTES inherited{sizeof(inherited), nullptr, TRUE};
    const DWORD access =
        is_input ? GENERIC_READ | FILE_WRITE_ATTRIBUTES : GENERIC_WRITE | FILE_READ_ATTRIBUTES;
    theirs = own_handle(CreateFileW(name.c_str(), access, 0, &inherited, OPEN_EXISTING, 0, {}));
  }
  ChildStream(const ChildStream&) = delete;
  ChildStream& operator=(const ChildStream&) = delete;
  ~ChildStream() { close(); }

  void close() {
    if (is_pending) {
      DWORD count = 0;
      CancelIoEx(ours.get(), &transfer);
      GetOverlappedResult(ours.get(), &transfer, &count, TRUE);
    }
    is_pending = false;
    ours.reset();
  }

  /// Calls ReadFile() or WriteFile() on the buffer.
  template <typename Function>
  void begin(Function function) {
    transfer = {.hEvent = event.get()};
    is_pending = function(ours.get(), buffer.data(), buffer.size(), nullptr, &transfer) != 0 ||
                 GetLastError() == ERROR_IO_PENDING;
    if (!is_pending) close();
  }

  /// What the pending transfer has moved, if it is over.
  std::string_view collect() {
    if (!is_pending || WaitForSingleObject(event.get(), 0) != WAIT_OBJECT_0) return {};
    DWORD count = 0;
    is_pending = false;
    if (GetOverlappedResult(ours.get(), &transfer, &count, FALSE) == 0) close();
    return {buffer.data(), count};
  }

  OwnedHandle event, ours, theirs;
  std::string buffer = std::string(kBufferBytes, '\0');
  OVERLAPPED transfer{};
  bool is_pending = false;
};

struct Process::State {
  ChildStream in{true}, out{false}, err{false};
  /// Null once it has been waited for.
  OwnedHandle process;
};

Process::Process(std::span<const std::string> command) : state_(std::make_unique<State>()) {
  auto& [in, out, err, process] = *state_;
  std::wstring line;
  for (const std::string& word : command) line += quoted_argument(word) + L' ';
  STARTUPINFOW startup{.cb = sizeof(startup),
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = in.theirs.get(),
                       .hStdOutput = out.theirs.get(),
                       .hStdError = err.theirs.get()};
  PROCESS_INFORMATION child{};
  check_call(CreateProcessW(find_on_path(command[0]).c_str(), line.data(), nullptr, nullptr, TRUE,
                            0, nullptr, nullptr, &startup, &child) != 0);
  CloseHandle(child.hThread);
  process.reset(child.hProcess);
  for (ChildStream* stream : {&in, &out, &err}) stream->theirs.reset();
}

Process::~Process() {
  if (state_->process) finish({});
}

size_t Process::exchange(std::string_view input, std::chrono::milliseconds timeout) {
  auto& [in, out, err, process] = *state_;
  size_t taken = 0;
  if (in.ours && !in.is_pending && !input.empty()) {
    in.buffer = input.substr(0, ChildStream::kBufferBytes);
    taken = in.buffer.size();
    in.begin(WriteFile);
  }
  std::vector<HANDLE> events = {process.get()};
  for (ChildStream* stream : {&in, &out, &err}) {
    if (stream != &in && stream->ours && !stream->is_pending) stream->begin(ReadFile);
    if (stream->is_pending) events.insert(events.begin(), stream->event.get());
  }
  const DWORD ready = WaitForMultipleObjects(events.size(), events.data(), FALSE,
                                             static_cast<DWORD>(timeout.count()));
  in.collect();
  output += out.collect();
  errors += err.collect();
  // It has ended with nothing more to read, but a server that it started holds the pipe open.
  DWORD unread = 0;
  if (ready == WAIT_OBJECT_0 + events.size() - 1 && out.is_pending &&
      (PeekNamedPipe(out.ours.get(), nullptr, 0, nullptr, &unread, nullptr) == 0 || unread == 0)) {
    output += out.collect();
    out.close();
  }
  return taken;
}

bool Process::is_output_closed() const { return !state_->out.ours; }

int Process::finish(std::chrono::milliseconds patience) {
  state_->in.close();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (WaitForSingleObject(state_->process.get(), 0) == WAIT_TIMEOUT) {
    if (std::chrono::steady_clock::now() >= deadline) TerminateProcess(state_->process.get(), 1);
    exchange({}, std::chrono::milliseconds(10));
  }
  exchange({}, {});
  DWORD status = 0;
  GetExitCodeProcess(state_->process.get(), &status);
  state_->process.reset();
  return static_cast<int>(status);
}

}  // namespace edgewise::platform
