#include <cstdio>
#include <sstream>

#include "edgewise/edgewise.h"
#include "files/errors.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

enum ExitCode : uint8_t {
  kDone = 0,
  kBadInput = 1,
  kBadUsage = 2,
  kUnsupported = 3,
  kInvalidModel = 4,
  kDeviceFailed = 5,
  kOtherFailure = 6,
};

/// CLI11 takes any next word for a flag's value, so a forgotten value would swallow a flag.
void refuse_missing_values(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    if (option->get_expected_min() == 0) continue;
    option->transform([&command, form = option->get_type_name()](std::string value) {
      if (value.empty()) throw UsageError("the value is empty");
      if (value[0] == '-' && command.get_option_no_throw(value.substr(0, value.find('=')))) {
        throw UsageError(fmt::format("expected {}, not a flag ('{}')", form, value));
      }
      return value;
    });
  }
}

void execute_command_line(int argc, char** argv) {
  CLI::App app("Edgewise compiles and runs neural networks.", "edgewise");
  app.set_version_flag("--version", fmt::format("edgewise {}", version()), "Print the version");
  app.require_subcommand(0, 1);  // Requiring one would hide the name of a misspelt command.
  app.get_formatter()->column_width(36);
  for (const auto add :
       {add_compile, add_run, add_generate, add_quantize, add_evaluate, add_export, add_advise,
        add_bench, add_inspect, add_report, add_compare, add_devices}) {
    refuse_missing_values(add(app));
  }
  app.footer(R"(Examples:
  edgewise compile model.onnx -o model.ewm
  edgewise run model.ewm --input x.npy --output-dir out
  edgewise generate llm.ewm --prompt "Once upon a time"
  edgewise quantize model.ewm --input-list list.txt -o int8.ewm
  edgewise evaluate model.ewm int8.ewm --input-list list.txt
  edgewise export model.onnx --target htp -o htp.onnx
  edgewise advise model.onnx --target ane
  edgewise bench model.ewm --profile profile.json
  edgewise inspect model.ewm
  edgewise report profile.json
  edgewise compare model.ewm rewritten.ewm
  edgewise devices
  edgewise run --help

Exit codes: 0 done, 1 wrong input, 2 bad usage, 3 unsupported, 4 invalid model,
5 device missing or failed, 6 any other failure)");

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw UsageError("no command was given");
  } catch (const CLI::Success& request) {
    app.exit(request);  // It prints the help or the version.
  }
}

int report_failure(ExitCode code, const std::string& message) {
  // Messages quote names from files, which must not steer the terminal. Some take several lines.
  std::fputs("edgewise: error: ", stderr);
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    // Unlike fmt::print, this does not throw if standard error is closed.
    std::fprintf(stderr, "%s\n", without_controls(line).c_str());
  }
  return code;
}

int run_main(int argc, char** argv) {
  set_up_command();
  try {
    execute_command_line(argc, argv);
    require<Error>(std::fflush(stdout) == 0 && std::ferror(stdout) == 0,
                   "cannot write to standard output");
    return kDone;
  } catch (const CLI::ParseError& error) {
    return report_failure(kBadUsage, error.what() + snpe_hints({argv, argv + argc}) +
                                         "\nAdd --help for the flags and an example.");
  } catch (const InputError& error) {
    return report_failure(kBadInput, error.what());
  } catch (const UnsupportedError& error) {
    return report_failure(kUnsupported, error.what());
  } catch (const InvalidModelError& error) {
    return report_failure(kInvalidModel, error.what());
  } catch (const DeviceError& error) {
    return report_failure(kDeviceFailed, error.what());
  } catch (const std::bad_alloc&) {
    return report_failure(kOtherFailure, "out of memory");
  } catch (const std::exception& error) {
    return report_failure(kOtherFailure, error.what());
  }
}

}  // namespace
}  // namespace edgewise::cli

int main(int argc, char** argv) { return edgewise::cli::run_main(argc, argv); }
