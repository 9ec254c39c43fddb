#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <sstream>

#include "base/error.h"
#include "command_line.h"
#include "flag_values.h"
#include "report/text.h"

namespace {

enum ExitCode : uint8_t { kDone = 0, kBadInput = 1, kBadUsage = 2 };

int report(ExitCode code, const char* message) {
  // Messages quote names from files, which must not steer the terminal. Some take several lines.
  std::fputs("edgewise: error: ", stderr);
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    // Unlike fmt::print, this does not throw if standard error is closed.
    std::fprintf(stderr, "%s\n", edgewise::without_controls(line).c_str());
  }
  if (code == kBadUsage) std::fputs("Add --help for the flags and an example.\n", stderr);
  return code;
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error like a full disk.
  try {
    edgewise::cli::parse_command_line(argc, argv)();
    edgewise::require(std::fflush(stdout) == 0, "cannot write to standard output");
    return kDone;
  } catch (const edgewise::cli::UsageError& error) {
    return report(kBadUsage, error.what());
  } catch (const std::bad_alloc&) {
    return report(kBadInput, "out of memory");
  } catch (const std::exception& error) {
    return report(kBadInput, error.what());
  }
}
