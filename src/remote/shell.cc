#include "remote/shell.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/notice.h"
#include "edgewise/interrupt.h"

namespace edgewise::remote {
namespace {

constexpr std::string_view kSayMark = "edgewise-says:";
constexpr std::chrono::seconds kTimeToEnd(1);

struct Cure {
  std::string_view symptom;
  std::string_view advice;
};

/// For what adb prints.
constexpr std::array kAdbCures = std::to_array<Cure>({
    {"no devices", "connect one, and turn on USB debugging in its developer options"},
    {"more than one", "name one as adb://SERIAL; `adb devices` lists them"},
    {"unauthorized", "unlock it, and allow USB debugging from this computer in its dialog"},
    {"device offline", "connect it again, or run `adb reconnect`"},
    {"' not found", "`adb devices` lists the serials of those that are connected"},
});

/// For what ssh and the device's shell print.
constexpr std::array kCures = std::to_array<Cure>({
    {"Host key verification failed", "log in with ssh itself once, and check the host's key"},
    {"Permission denied (", "give it your key, as ssh-copy-id does, or name another user"},
    {"No space left", "its disk is full; free some, or name another folder in EDGEWISE_DEVICE_DIR"},
    {"mkdir:", "name a folder that you may write to in EDGEWISE_DEVICE_DIR"},
});

/// The lines of `text` that are not blank.
std::vector<std::string> remarks_in(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (end > 0) lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) c == '\'' ? word += R"('\'')" : word += c;
  return word + '\'';
}

Shell::Shell(Address address, NoticeHandler on_notice)
    : address_(std::move(address)), on_notice_(std::move(on_notice)) {
  try {
    process_.emplace(address_.command);
  } catch (const std::system_error& error) {
    fail<DeviceError>("{}: cannot start {}: {}; install {}, and put it on PATH", address_.text,
                      address_.command[0], error.code().message(),
                      address_.is_adb() ? "Android's platform tools" : "OpenSSH's client");
  }
  ask(fmt::format(R"(set -f; say() {{ echo "{}$*"; }}; say)", kSayMark));
  pass_on_remarks();
  process_->errors.clear();
  passed_on_ = 0;
  has_answered_ = true;
}

std::string Shell::ask(std::string_view commands) {
  write(fmt::format("{}\n", commands));
  return hear();
}

std::string Shell::hear() {
  for (std::string& output = process().output;; wait({})) {
    const size_t mark = output.find(kSayMark), end = output.find('\n', mark);
    if (end == output.npos) continue;
    std::string said = output.substr(0, end).substr(mark + kSayMark.size());
    output.erase(0, end + 1);
    std::erase(said, '\r');
    return said;
  }
}

void Shell::write(std::string_view bytes) {
  bytes_sent_ += std::ssize(bytes);
  while (!bytes.empty()) bytes.remove_prefix(wait(bytes));
}

std::string Shell::read(size_t count) {
  std::string& output = process().output;
  while (output.size() < count) wait({});
  std::string bytes = output.substr(0, count);
  output.erase(0, count);
  return bytes;
}

void Shell::expect_heartbeats() { has_heartbeats_ = true; }

void Shell::close() {
  if (process_) process_->finish(kTimeToEnd);
  process_.reset();
}

platform::Process& Shell::process() {
  require<DeviceError>(process_.has_value(),
                       "{}: the link was closed by an earlier failure or interruption; open the "
                       "device again",
                       address_.text);
  return *process_;
}

size_t Shell::wait(std::string_view input) {
  constexpr std::chrono::milliseconds kTick(50);
  constexpr size_t kMostErrorBytes = 1 << 16;
  platform::Process& child = process();
  stop_if_interrupted();
  if (child.is_output_closed()) fail_as_ended();
  const size_t had = child.output.size();
  const auto start = std::chrono::steady_clock::now();
  const size_t taken = child.exchange(input, kTick);
  const auto waited = std::chrono::ceil<decltype(silence_)>(decltype(start)::clock::now() - start);
  silence_ += std::min(waited, kTick);
  if (taken > 0 || child.output.size() > had) silence_ = {};

  if (!has_answered_) {
    // It may be waiting for a password, or telling the user to touch a key or to visit a page.
    if (silence_ > std::chrono::seconds(2)) pass_on_remarks();
    return taken;
  }
  if (child.errors.size() > kMostErrorBytes) child.errors.erase(0, kMostErrorBytes / 2);
  const std::chrono::seconds patience(has_heartbeats_ ? 30 : 180);
  require<DeviceError>(silence_ < patience,
                       "{}: the link was lost: the device has been silent for {} seconds",
                       address_.text, patience.count());
  return taken;
}

void Shell::pass_on_remarks() {
  const std::string_view errors = process_->errors;
  const size_t end = errors.rfind('\n') + 1;
  for (const std::string& line : remarks_in(errors.substr(passed_on_, end - passed_on_)))
    notify(on_notice_, "{}: {}", address_.command[0], line);
  passed_on_ = end;
}

void Shell::fail_as_ended() {
  constexpr int kKilled = 128 + 9, kLinkFailed = 255;
  constexpr ptrdiff_t kMostLines = 20;
  const int status = process_->finish(kTimeToEnd);
  const std::string errors = std::move(process_->errors);
  process_.reset();

  std::string text = "the link was lost";
  if (!has_answered_) {
    text = fmt::format("{} cannot reach the device", address_.command[0]);
  } else if (!has_heartbeats_ && status != kLinkFailed) {
    text = "the runner could not be put on the device";
  } else if (status == kKilled) {
    text = "the link or the runner was killed, as happens when the device runs out of memory";
  } else if (status > 128 && status != kLinkFailed) {
    text = fmt::format("the runner was ended by signal {}", status - 128);
  }
  std::span<const Cure> cures = kCures;
  if (address_.is_adb() && !has_answered_) cures = kAdbCures;
  const auto cure = std::ranges::find_if(
      cures, [&](const Cure& each) { return errors.find(each.symptom) != errors.npos; });
  if (cure != cures.end()) text += fmt::format("; {}", cure->advice);
  std::vector<std::string> lines = remarks_in(errors);
  lines.erase(lines.begin(), lines.end() - std::min(std::ssize(lines), kMostLines));
  for (const std::string& line : lines) text += "\n  " + line;
  fail<DeviceError>("{}: {}", address_.text, text);
}

}  // namespace edgewise::remote
