// The commands need a POSIX shell, and only tools that Android's toybox and BusyBox have too.
#include "remote/bootstrap.h"

#include <sstream>

#include "base/platform/system.h"
#include "remote/channel.h"
#include "remote/protocol.h"

namespace edgewise::remote {
namespace {

std::string device_architecture(Shell& shell) {
  const std::string system = shell.ask("say $(uname -s) $(uname -m)");
  require<UnsupportedError>(system == "Linux aarch64" || system == "Linux x86_64",
                            "{}: the device is '{}', but there are runners only for 64-bit Linux "
                            "and Android, on aarch64 or x86_64",
                            shell.address().text, system);
  return system.substr(system.find(' ') + 1);
}

/// Whether it has a glibc of at least 2.28, as far as it tells.
bool suits_gnu_runner(Shell& shell, std::string_view architecture) {
  const std::string library = shell.ask(fmt::format(
      "if [ -e {} ]; then say $(getconf GNU_LIBC_VERSION 2> /dev/null); else say none; fi",
      architecture == "aarch64" ? "/lib/ld-linux-aarch64.so.1" : "/lib64/ld-linux-x86-64.so.2"));
  constexpr std::string_view kGlibc = "glibc 2.";
  if (!library.starts_with(kGlibc)) return library != "none";
  return std::strtol(library.c_str() + kGlibc.size(), nullptr, 10) >= 28;
}

std::vector<std::filesystem::path> runner_folders(const HostOptions& options) {
  std::vector<std::filesystem::path> folders = options.runner_folders;
  if (const std::string named = environment("EDGEWISE_RUNNERS"); !named.empty())
    folders.emplace(folders.begin(), named);
  for (const std::filesystem::path& program : platform::program_files()) {
    const std::filesystem::path beside = program.parent_path();
    for (const auto& folder :
         {beside / "runners", beside.parent_path() / "share/edgewise/runners"}) {
      if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
  }
  return folders;
}

/// Those that may run on the device, the better first.
std::vector<std::filesystem::path> find_runners(Shell& shell, const HostOptions& options) {
  const std::string architecture = device_architecture(shell);
  std::vector<std::string> kinds = {"static", "gnu"};
  if (suits_gnu_runner(shell, architecture)) std::ranges::reverse(kinds);

  std::string searched;
  for (const std::filesystem::path& folder : runner_folders(options)) {
    std::vector<std::filesystem::path> found;
    for (const std::string& kind : kinds) {
      const auto path = folder / fmt::format("edgewise-runner-{}-{}", architecture, kind);
      if (std::error_code ignored; is_regular_file(path, ignored)) found.push_back(path);
    }
    if (!found.empty()) return found;
    searched += "\n  " + folder.string();
  }
  fail<DeviceError>(
      "{}: there is no edgewise-runner-{}-{} to send to it; install Edgewise's wheel, which has "
      "all runners, or name their folder in EDGEWISE_RUNNERS. These were searched:{}",
      shell.address().text, architecture, kinds[0], searched);
}

/// Makes the private folder, and goes into it.
void enter_folder(Shell& shell) {
  const std::string named = environment("EDGEWISE_DEVICE_DIR");
  std::string parent = shell_word(named.starts_with('/') ? named : "./" + named);
  if (named.empty()) {
    parent = shell.address().is_adb() ? R"("${TMPDIR:-/data/local/tmp}")"
                                      : R"("${XDG_CACHE_HOME:-$HOME/.cache}")";
  }
  const std::string refused = shell.ask(fmt::format(
      R"(umask 077; d={}/{}$(id -u); mkdir -p "$d" || exit; )"
      R"(if [ ! -L "$d" ] && [ -O "$d" ] && chmod 700 "$d" && cd "$d"; then say; else say "$d"; fi)",
      parent, kFolderPrefix));
  require<DeviceError>(
      refused.empty(),
      "{}: {} is a link or another user's folder; remove it, or name another place "
      "in EDGEWISE_DEVICE_DIR",
      shell.address().text, refused);
}

/// The file goes as lines of base64, since `head` counts lines on every system. After a failure the
/// shell must exit, or it would take the rest for commands.
void send_runner(Shell& shell, std::string_view runner, const std::string& file,
                 const HostOptions& options) {
  constexpr size_t kLineBytes = 3 << 12;
  const size_t lines = (runner.size() + kLineBytes - 1) / kLineBytes;
  shell.ask(fmt::format(
      R"(p=.runner-$$.tmp; trap 'rm -f $p' EXIT; trap 'exit 1' HUP PIPE TERM; say; )"
      R"(head -n {} | base64 -d > $p && [ $(wc -c < $p) -eq {} ] && chmod 700 $p && mv -f $p {} )"
      R"(|| exit 1; trap - EXIT HUP PIPE TERM; say)",
      lines, runner.size(), file));
  for (size_t line = 0; line < lines; ++line) {
    shell.write(to_base64(runner.substr(line * kLineBytes, kLineBytes)) + '\n');
    if (options.on_progress)
      options.on_progress("sending the runner",
                          static_cast<double>(line + 1) / static_cast<double>(lines));
  }
  shell.hear();
}

/// The words to put before the runner, such as those of `taskset f0`.
std::string runner_prefix() {
  std::istringstream words(environment("EDGEWISE_DEVICE_PREFIX"));
  std::string prefix;
  for (std::string word; words >> word;) prefix += shell_word(word) + ' ';
  return prefix;
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string start_runner(Shell& shell, const HostOptions& options) {
  const std::vector<std::filesystem::path> runners = find_runners(shell, options);
  enter_folder(shell);
  std::string failures;
  for (const std::filesystem::path& path : runners) {
    const Bytes runner = in_context(path.string(), [&] { return read_file(path); });
    const std::string name = ContentName(runner.text()).text(), file = "runner-" + name;
    const std::string command = runner_prefix() + "./" + file;
    std::string said;
    const auto is_whole = [&] {
      // A damaged one may do anything.
      said = shell.ask(fmt::format(
          "say $( (ulimit -c 0; ulimit -t 20; {} --identity) 2>&1 < /dev/null)", command));
      return said.find(runner_identity(name)) != said.npos;
    };
    if (!is_whole()) {
      send_runner(shell, runner.text(), file, options);
      if (!is_whole()) {
        failures += fmt::format("\n  {}: {}", path.string(), said);
        shell.ask(fmt::format("rm -f {}; say", file));
        continue;
      }
    }
    // The shell must not outlive it, or it would take what the runner has left for commands.
    shell.ask(fmt::format("ulimit -c 0; say; {} --serve {}; exit", command,
                          shell.address().is_adb() ? "text" : "binary"));
    shell.expect_heartbeats();
    return path.filename().string();
  }
  fail<DeviceError>(
      "{}: no runner of this release starts on the device; if its folder is mounted noexec, name "
      "another in EDGEWISE_DEVICE_DIR{}",
      shell.address().text, failures);
}

}  // namespace edgewise::remote
